"""Console logs and tables."""
