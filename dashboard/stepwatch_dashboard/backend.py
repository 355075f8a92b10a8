"""All that the pages can reach."""

from collections.abc import Callable
from typing import TypeVar

import anyio.to_thread

from stepwatch.alerts.service import AlertService
from stepwatch.control import Control
from stepwatch.detect.rules import Rules
from stepwatch.store.database import Database
from stepwatch_dashboard.board import Board
from stepwatch_dashboard.links import Links
from stepwatch_dashboard.subjects import Subjects

_THREADS = 6

T = TypeVar("T")


class Backend:
    def __init__(self, database: Database, control: Control, alerts: AlertService, rules: Rules, links: Links) -> None:
        self.database, self.control, self.alerts, self.links = database, control, alerts, links
        self.subjects = Subjects(rules)
        self.board = Board(database, rules)
        self._threads = anyio.CapacityLimiter(_THREADS)

    async def in_thread(self, work: Callable[[], T]) -> T:
        """On threads of the dashboard's own, so that slow queries hold up neither the event loop nor the API."""
        return await anyio.to_thread.run_sync(work, limiter=self._threads)
