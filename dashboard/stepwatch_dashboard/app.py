"""Attaches the dashboard to the server."""

from fastapi import FastAPI

from stepwatch.alerts.service import AlertService
from stepwatch.control import Control
from stepwatch.detect.rules import Rules
from stepwatch.store.database import Database


def attach(
    api: FastAPI, database: Database, control: Control, alerts: AlertService, rules: Rules, path_prefix: str
) -> None:
    """Requests arrive with the path prefix taken off; links and assets must carry it."""
