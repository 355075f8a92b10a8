"""Likely causes of an incident, and the checkpoint to go back to."""
