"""The addresses of the pages. docs/dashboard.md lists their parameters."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from stepwatch.links import run_path

ASSETS = Path(__file__).parent / "assets"


class Page(StrEnum):
    RUNS = "/"
    RUN = "/run"
    COMPARE = "/compare"
    LOGDIRS = "/logdirs"
    ALERTS = "/alerts"


@dataclass(frozen=True)
class Links:
    prefix: str

    def page(self, page: Page) -> str:
        return self.prefix + page

    def run(self, name: str) -> str:
        return self.prefix + run_path(name)

    def compare(self, run_ids: list[int]) -> str:
        return f"{self.page(Page.COMPARE)}?runs={','.join(map(str, sorted(run_ids)))}"
