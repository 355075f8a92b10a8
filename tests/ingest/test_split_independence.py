"""The same points and anomalies wherever the bytes are cut, and whenever the process restarts."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwatch.store.database import Database, sqlite_url
from tests.support.events import NAN, START, append, event, falling_loss, header, histogram, scalar
from tests.support.ingesting import ingest, stored_points


def training(first_step, losses, variances, started):
    records = [header(started)]
    for offset, (loss, variance) in enumerate(zip(losses, variances, strict=True)):
        values = [scalar("train/loss", loss), scalar("train/lr", 0.1)]
        if offset % 5 == 0:
            values += [histogram("bn/moving_variance", variance * np.linspace(0.5, 1.5, 8)), histogram("w", [0, loss])]
        records.append(event(first_step + offset, *values, wall_time=started + offset))
    return b"".join(records)


def damaged(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


LOSSES = falling_loss(300)
FILES = [
    damaged(training(0, [*LOSSES[:150], *(np.exp(np.arange(40) / 4)), *[NAN] * 10], [1] * 200, START), 4000),
    training(120, LOSSES[120:], [*[1] * 80, *np.exp(np.arange(100) / 3)], START + 1000),
]
# How much of each file has arrived at each restart.
ARRIVALS = st.lists(st.tuples(*(st.integers(0, len(data)) for data in FILES)), min_size=1, max_size=5)


def result(folder, arrivals):
    sizes = [0] * len(FILES)
    for arrived in [*arrivals, [len(data) for data in FILES]]:
        for number, (data, size) in enumerate(zip(FILES, arrived, strict=True)):
            append(folder / "logs", data[sizes[number] : size], f"events.out.tfevents.{number}.host")
            sizes[number] = max(sizes[number], size)
        with Database(sqlite_url(folder / "stepwatch.db")) as database:
            found = ingest(database, folder / "logs"), stored_points(database)
    return found


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return (tmp_path_factory.mktemp("split") for _ in itertools.count())


@pytest.fixture(scope="module")
def at_once(folders):
    return result(next(folders), [])


def test_the_example_has_every_kind_of_trouble(at_once):
    run = at_once[0]["."]
    assert {"divergence", "nonfinite", "nan_histogram", "variance_blowup"} <= {a["kind"] for a in run["anomalies"]}
    assert len(run["problems"]) == 1


@settings(max_examples=30)
@given(ARRIVALS)
def test_any_cuts_and_restarts_give_the_same_result(folders, at_once, arrivals):
    assert result(next(folders), arrivals) == at_once
