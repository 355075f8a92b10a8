"""Which incidents are announced, and their delivery."""
