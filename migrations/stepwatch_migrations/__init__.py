"""Alembic revisions of the database. Internal."""
