import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from stepwatch.store.database import Database, sqlite_url
from tests.support.needs import need
from tests.support.postgres import Postgres, find_programs
from tests.support.processes import Server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    """No test sees the developer's settings, data directory or proxy."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("STEPWATCH_")]:
            patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, "*")
        yield


@pytest.fixture(scope="session")
def postgres():
    need(find_programs(), "PostgreSQL")
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def any_database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return sqlite_url(tmp_path / "stepwatch.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def any_database(any_database_url):
    with Database(any_database_url) as opened:
        yield opened


@pytest.fixture(scope="session")
def _migrated_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / "empty.db"
    Database(sqlite_url(path)).close()
    return path


@pytest.fixture
def database(tmp_path, _migrated_file):
    shutil.copy(_migrated_file, tmp_path / "stepwatch.db")
    with Database(sqlite_url(tmp_path / "stepwatch.db")) as opened:
        yield opened


@pytest.fixture
def logdir(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def serve(tmp_path):
    """Starts a real server on a free port. Unless --db says otherwise, a test's servers share one SQLite file."""
    started = []

    def start(*arguments, command="serve", env=None):
        defaults = ["--port", "0", "--db", sqlite_url(tmp_path / "stepwatch.db")]
        started.append(Server(tmp_path / f"server-{len(started)}.output", [command, *defaults, *arguments], env))
        return started[-1].wait_until_serving()

    yield start
    for server in started:
        server.stop()


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = need(
        next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None), "Chromium"
    )
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """Fails its test if the page logs an error or asks for anything beyond loopback."""
    context = browser.new_context(viewport={"width": 1400, "height": 900})
    context.set_default_timeout(60_000)
    opened, faults = context.new_page(), []
    local = ("http://localhost:", "http://127.0.0.1:", "data:", "blob:")
    opened.on("console", lambda message: message.type == "error" and faults.append(message.text))
    opened.on("pageerror", lambda error: faults.append(str(error)))
    opened.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    yield opened
    seen = list(faults)
    context.close()
    assert not seen
