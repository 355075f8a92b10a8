"""Addresses of dashboard views that alerts point to. Links that were sent must keep working."""

from urllib.parse import urlencode


def run_path(run_name: str) -> str:
    """The name is in the query, where no proxy or browser rewrites its slashes and dots."""
    return f"/run?{urlencode({'name': run_name})}"
