import re
import subprocess
import sys

import pytest

from tests.support.events import write_run
from tests.support.serving import bearer
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_schemathesis_gets_no_server_error(serve, any_database_url, logdir, tmp_path):
    write_run(logdir / "0", nan_from=40)
    server = serve("--db", any_database_url, "--logdir", logdir, "--allowed-root", logdir, "--token", "boss")
    server.http.headers.update(bearer("boss"))
    wait_for(server.runs)
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--url", server.url),
        *("--header", "Authorization: Bearer boss", "--checks", "not_a_server_error,response_schema_conformance"),
        *("--phases", "examples,coverage,fuzzing", "--max-examples", "25", "--generation-deterministic"),
        *("--suppress-health-check", "all", "--request-timeout", "60", "--max-redirects", "0"),
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) generated", result.stdout)[1]) > 100
    assert "Traceback" not in server.output
