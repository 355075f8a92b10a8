"""The HTTP server and the command line. Internal: the commands and routes are the public part."""
