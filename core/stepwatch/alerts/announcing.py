"""Decides which changes to a run's incidents become alert events."""

from stepwatch.store.database import Connection


def announce(connection: Connection, run_id: int, now: float, *, quiet: bool = False) -> None:
    """Record the events that the run's stored incidents call for. With `quiet`, only take them as announced."""
