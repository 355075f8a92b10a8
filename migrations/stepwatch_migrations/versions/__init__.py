"""One module per schema version. A released revision never changes."""
