"""Fans alert events out to destinations and delivers them."""

from collections.abc import Sequence
from typing import Self

from stepwatch.alerts.settings import AlertSettings
from stepwatch.detect.rules import Rules
from stepwatch.store.database import Database


class AlertService:
    def __init__(
        self,
        database: Database,
        settings: AlertSettings,
        rules: Rules,
        *,
        webhooks: Sequence[str] = (),
        webhook_secret: str | None = None,
        dashboard_url: str | None = None,
    ) -> None:
        """Raises StepwatchError for a destination or secret that cannot be used."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass
