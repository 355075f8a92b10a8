"""Pushed metrics over HTTP, from one sender that waits for each batch to be committed."""

import json
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

from benchmarks.measuring import median_seconds, report, scratch, serving, share_of_a_core
from tests.support.events import falling_loss

BATCH_POINTS = 1000
BATCHES = 200
TAGS = ("loss", "grad_norm", "lr", "accuracy", "val_loss", "box_loss", "cls_loss", "tokens", "bn/running_var", "mfu")


def bodies(run, tags):
    steps = BATCH_POINTS // len(tags)
    losses = falling_loss(steps * BATCHES)
    points = [{"step": step, "metrics": dict.fromkeys(tags, loss)} for step, loss in enumerate(losses)]
    starts = range(0, len(points), steps)
    return [json.dumps({"run": run, "points": points[start : start + steps]}).encode() for start in starts]


def seconds_to_push(server, batches):
    connection = HTTPConnection(urlsplit(server.url).netloc)
    started = time.perf_counter()
    for number, body in enumerate(batches):
        connection.request("POST", "/api/v1/metrics", body, {"Idempotency-Key": str(number)})
        answer = connection.getresponse()
        assert not json.load(answer)["duplicate"]
    connection.close()
    return time.perf_counter() - started


def measure(server, tags):
    runs = iter([bodies(f"{len(tags)} tags/{number}", tags) for number in range(3)])
    with share_of_a_core(server) as load:
        started = time.perf_counter()
        seconds = median_seconds(lambda: seconds_to_push(server, next(runs)), 3)
        cpu_seconds = load() * (time.perf_counter() - started) / 3
    points = BATCHES * BATCH_POINTS
    assert server.runs()[f"{len(tags)} tags/0"]["points"] == points
    report(
        f"Batches of {BATCH_POINTS // len(tags):,} steps × {len(tags)} tags, committed",
        f"{points / seconds:,.0f} points a second ({points / cpu_seconds:,.0f} a second of the server's CPU)",
    )


def main():
    with scratch() as folder, serving(folder) as (server, _):
        seconds_to_push(server, bodies("warm-up", TAGS)[:5])
        for tags in (TAGS[:1], TAGS):
            measure(server, tags)


if __name__ == "__main__":
    main()
