import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

import stepwatch_client


def after_ctrl_c():
    error = SystemExit(1)
    error.__context__ = KeyboardInterrupt()
    return error


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (ValueError("bad batch"), "failed"),
        (SystemExit(2), "failed"),
        (SystemExit(0), "finished"),
        (SystemExit(143), "interrupted"),
        (KeyboardInterrupt(), "interrupted"),
        (asyncio.CancelledError(), "interrupted"),
        (after_ctrl_c(), "interrupted"),
    ],
)
def test_an_exception_is_reported_and_passes_through(served, error, status):
    with pytest.raises(type(error)), served.init():
        raise error
    assert served.row().status == status
    assert served.report()["verdict"] == ("failed" if status == "failed" else "healthy")


def run_script(served, body):
    """With no site-packages, so that only the standard library is there."""
    script = f"import stepwatch_client as sw\ndef train():\n    sw.init()\n    sw.log({{'loss': 1.0}}, 5)\n{body}"
    client = str(Path(stepwatch_client.__file__).parents[1])
    variables = {**os.environ, "STEPWATCH_URL": served.url, "STEPWATCH_RUN": served.name, "PYTHONPATH": client}
    return subprocess.run([sys.executable, "-S", "-c", script], env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    "body",
    [
        "train()",
        "import multiprocessing\nmultiprocessing.get_context('fork').Process(target=train).start()",
        "import os, sys\ntrain()\nif not os.fork(): sw.log({'loss': 2.0}); sys.exit()\nos.wait()",
    ],
    ids=["plain", "in a worker", "with a forked child"],
)
def test_a_script_that_never_calls_finish_loses_nothing(served, body):
    assert run_script(served, body).returncode == 0
    assert served.curve("loss") == {5: 1.0}
    assert served.row().status == "finished"


def test_an_uncaught_exception_is_a_crash(served):
    assert run_script(served, "train()\n{}['label']").returncode == 1
    (anomaly,) = served.report()["anomalies"]
    assert (anomaly["kind"], anomaly["first_step"], anomaly["message"]) == ("crash", 5, "KeyError: 'label'")
