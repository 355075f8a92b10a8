"""The outbox, and what users have said about incidents."""
