"""Read-only queries for the dashboard."""
