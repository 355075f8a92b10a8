"""No container is started: the file is checked by Compose, and its commands are run as plain processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.events import write_run
from tests.support.needs import need
from tests.support.postgres import find_programs, free_port
from tests.support.processes import Server
from tests.support.receivers import Receiver
from tests.support.serving import bearer, runs_of
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parents[3]
REQUIRED = {"LOGDIR": "/data/runs", "POSTGRES_PASSWORD": "p@ss/word", "STEPWATCH_TOKEN": "boss"}


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    """Runs `docker compose config` with these variables, and without the developer's .env."""
    (no_variables := tmp_path_factory.mktemp("compose") / "empty").touch()
    has_plugin = (
        shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    program = ["docker", "compose"] if has_plugin else [need(shutil.which("docker-compose"), "Docker Compose")]
    command = [*program, "--file", PROJECT / "docker-compose.yml", "--env-file", no_variables, "config"]
    basics = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    return lambda variables: subprocess.run(command, env=basics | variables, capture_output=True, text=True)


@pytest.mark.parametrize("missing", REQUIRED)
def test_nothing_secret_has_a_default(configured, missing):
    result = configured({name: value for name, value in REQUIRED.items() if name != missing})
    assert result.returncode != 0
    assert "set it to" in result.stderr


def test_the_logdir_is_read_only_and_the_database_private(configured):
    services = yaml.safe_load(configured(REQUIRED).stdout)["services"]
    (mount,) = services["ingest"]["volumes"]
    assert (mount["source"], mount["read_only"]) == ("/data/runs", True)
    assert [name for name, service in services.items() if "ports" in service] == ["server"]
    assert "\nUSER 10001\n" in (PROJECT / "Dockerfile").read_text()


def test_its_commands_and_health_checks_work_together(configured, postgres, logdir, tmp_path):
    port = free_port()
    here = {
        "postgresql://stepwatch@db:5432/stepwatch": postgres.new_database(),
        "/logs": str(logdir),
        "0.0.0.0": "127.0.0.1",
        "6006": str(port),
        "6007": str(free_port()),
    }

    def local(text):
        return next((text.replace(theirs, ours) for theirs, ours in here.items() if theirs in text), text)

    def is_healthy(name):
        _, program, *arguments = services[name]["healthcheck"]["test"]
        arguments = [str(postgres.port) if each == "5432" else local(each) for each in arguments]
        program = sys.executable if program == "python" else find_programs() / program
        return subprocess.run([program, *arguments], capture_output=True).returncode == 0

    def start(name):
        variables = {key: local(value) for key, value in services[name]["environment"].items()}
        return Server(tmp_path / name, list(map(local, services[name]["command"])), variables)

    with Receiver() as receiver:
        services = yaml.safe_load(configured({**REQUIRED, "STEPWATCH_WEBHOOK": receiver.url}).stdout)["services"]
        assert (is_healthy("db"), is_healthy("server"), is_healthy("ingest")) == (True, False, False)
        started = [start("server"), start("ingest")]
        try:
            wait_for(lambda: is_healthy("server") and is_healthy("ingest"))
            write_run(logdir / "a", nan_from=40)
            assert receiver.wait_for(1)[0]["data"]["url"] == f"http://localhost:{port}/run?name=a"
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=90, trust_env=False) as http:
                assert http.get("/api/v1/runs").status_code == 401
                http.headers.update(bearer("boss"))
                assert runs_of(http)["a"]["first_step"] == 40
        finally:
            exit_codes = [each.stop() for each in started]
    assert exit_codes == [0, 0]
