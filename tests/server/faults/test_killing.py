import random
import subprocess
import time

import pytest

from stepwatch.store.database import Database
from tests.support.events import append, curve, falling_loss, header
from tests.support.ingesting import ingest, stored_points, stored_runs
from tests.support.load import Load
from tests.support.postgres import free_port
from tests.support.processes import STEPWATCH
from tests.support.receivers import Receiver
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def test_a_server_killed_at_random_moments_loses_and_doubles_nothing(serve, any_database_url, logdir):
    chance = random.Random(1)
    with Receiver() as receiver:
        # One port, so that the load finds each new server.
        arguments = ["--logdir", logdir, "--db", any_database_url, "--webhook", receiver.url, "--port", free_port()]
        server = serve(*arguments)
        with Load(logdir, server.url) as load:
            for _ in range(4):
                load.wait_for_more(chance.randint(2, 9))
                time.sleep(chance.uniform(0, 0.05))
                server.process.kill()
                server.process.wait()
                server = serve(*arguments)
            load.finish_and_check(server.http, lambda: any_database_url, receiver)


def test_an_import_killed_at_random_moments_equals_one_that_was_not(any_database_url, logdir, tmp_path):
    records = header() + curve([*falling_loss(1000), *[float("nan")] * 20])
    chance, cut_short = random.Random(2), 0
    command = [*STEPWATCH, "ingest", "--logdir", logdir, "--db", any_database_url, "--once"]
    with Database(any_database_url) as database, Database(f"sqlite:///{tmp_path}/calm.db") as calm:
        for written in (40, 80, 120):
            for n in range(written - 40, written):
                append(logdir / f"run-{n}", records)
            wanted = len(stored_runs(database)) + chance.randint(1, 10)
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
                wait_for(lambda: len(stored_runs(database)) >= wanted)  # noqa: B023
                process.kill()
            cut_short += len(stored_runs(database)) < written
        assert cut_short
        subprocess.run(command, check=True, capture_output=True)
        assert stored_runs(database) == ingest(calm, logdir)
        assert sorted(stored_points(database)) == sorted(stored_points(calm))
