"""A real server beside runs that are being written: its load, and the time from a NaN on disk to its webhook."""

import json
import statistics
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from benchmarks import logdirs
from benchmarks.measuring import import_cost, report, scratch, serving, settle, share_of_a_core
from tests.support.waiting import wait_for

LIVE_RUNS, FINISHED_RUNS, TAGS = 200, 2000, 20
LIVE_SECONDS, IDLE_SECONDS = 80, 60
HEALTHY_STEPS = 200
# The server goes on loading its dashboard after it has begun to serve.
START_UP_SECONDS = 10


@contextmanager
def receiver():
    """Yields its URL, and by run when its first alert came."""
    arrivals = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if body["type"] == "run.failed":
                arrivals.setdefault(body["data"]["run"]["name"], time.perf_counter())
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", arrivals
        server.shutdown()


def alert_seconds(writer, arrivals):
    writer.write(1, nan=True)
    written = time.perf_counter()
    return wait_for(lambda: arrivals.get(writer.path.parent.name)) - written


def train(writers):
    """A step a second each, spread over the second. Every second, one more goes NaN. Returns when, by run."""
    started, broke = time.perf_counter(), {}
    for second in range(LIVE_SECONDS):
        for number, writer in enumerate(writers):
            time.sleep(max(started + second + number / len(writers) - time.perf_counter(), 0))
            # A stride that is coprime to their count picks runs from all over the second.
            broken = number * 77 % len(writers) <= second - 5
            writer.write(1, nan=broken)
            if broken:
                broke.setdefault(writer.path.parent.name, time.perf_counter())
    return broke


def busy_server(folder, url, arrivals):
    logdir = folder / "logs"
    logdirs.scalar_runs(logdir, FINISHED_RUNS, TAGS, HEALTHY_STEPS, name="finished")
    report(f"Importing {FINISHED_RUNS:,} small runs", f"{import_cost(logdir, folder / 'stepwatch.db').seconds:.1f} s")
    settle()
    with serving(folder, "--logdir", logdir, "--webhook", url) as (server, _):
        wait_for(lambda: "Loaded" in server.output)
        time.sleep(START_UP_SECONDS)
        with share_of_a_core(server) as load:
            time.sleep(IDLE_SECONDS)
            report(f"{FINISHED_RUNS:,} finished runs, nothing happening", f"{load():.1%} of a core")

        writers = logdirs.scalar_runs(logdir, LIVE_RUNS, TAGS, HEALTHY_STEPS, name="live")
        wait_for(lambda: server.http.get("/api/v1/runs?limit=0").json()["total"] == FINISHED_RUNS + LIVE_RUNS)
        with share_of_a_core(server) as load:
            broke, share = train(writers), load()
        wait_for(lambda: broke.keys() <= arrivals.keys())
        median, slow = np.percentile([arrivals[name] - written for name, written in broke.items()], [50, 95])
        result = f"{share:.0%} of a core; to webhook {median:.2f} s median, {slow:.2f} s at the 95th percentile"
        report(f"{LIVE_RUNS} live runs beside them", result)


def during_an_import(folder, url, arrivals):
    writers = logdirs.scalar_runs(folder / "logs", 10, TAGS, HEALTHY_STEPS, name="early")
    logdirs.scalar_runs(folder / "large", 10, TAGS, 300_000)
    settle()
    with serving(folder, "--logdir", folder / "logs", "--webhook", url) as (server, _):
        wait_for(lambda: "Loaded" in server.output)
        quiet = statistics.median(alert_seconds(writer, arrivals) for writer in writers[:5])
        report("One run going NaN: to webhook", f"{quiet:.2f} s median")
        (folder / "large").rename(folder / "logs" / "large")
        wait_for(lambda: len(server.runs()) > len(writers))
        slowest = max(alert_seconds(writer, arrivals) for writer in writers[5:])
        assert server.http.get("/api/v1/sources").json()["sources"][0]["loading"], "the import ended too soon"
        report("The same during an import of 60M scalars", f"{slowest:.2f} s at worst")


def main():
    for scenario in (busy_server, during_an_import):
        with scratch() as folder, receiver() as (url, arrivals):
            scenario(folder, url, arrivals)


if __name__ == "__main__":
    main()
