import pytest

import stepwatch_client
from stepwatch.store import runs
from stepwatch_client import _environment, _notices, _sender
from tests.support.serving import runs_of, serving_here


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    """Also makes the client quick, and forgetful of earlier tests."""
    monkeypatch.setenv("STEPWATCH_SPOOL_DIR", str(tmp_path / "spool"))
    for name in ("RANK", *_environment._PARTIAL_RANKS):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(_sender, "SEND_SECONDS", 0.02)
    monkeypatch.setattr(_sender, "MAX_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(_notices, "_said", set())
    monkeypatch.setattr(stepwatch_client, "_current", None)
    return tmp_path / "spool"


class Served:
    """One test's run on a real server."""

    def __init__(self, server, name):
        self.url, self.name, self._server = server.url, name, server

    def init(self, **options):
        return stepwatch_client.init(self.name, url=self.url, **options)

    def report(self):
        return runs_of(self._server.http).get(self.name)

    def row(self):
        with self._server.services.database.read() as connection:
            return runs.named(connection, self.name)

    def tags(self):
        with self._server.services.database.read() as connection:
            return {
                series.tag for writer in runs.load_facts(connection, self.row()).writers for series in writer.series
            }

    def curve(self, tag):
        found = (
            self._server.http.get("/api/v1/scalars", params={"run": self.name, "tag": tag}).raise_for_status().json()
        )
        return dict(zip(found["steps"], found["values"], strict=True))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving_here(tmp_path_factory.mktemp("server")) as running:
        # So that no test's time-out has to cover compiling the detectors.
        points = [{"step": 0, "metrics": {"loss": 1}, "histograms": {"w": {"edges": [0, 1], "counts": [1]}}}]
        running.http.post("/api/v1/metrics", json={"run": "warm-up", "points": points}).raise_for_status()
        yield running


@pytest.fixture
def served(server, request):
    return Served(server, request.node.name)
