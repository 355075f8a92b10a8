"""`stepwatch ingest --once` beside TensorBoard's Rust loader, with the files in the page cache."""

import shutil
import statistics
import subprocess
import time

import tensorboard_data_server

from benchmarks import logdirs
from benchmarks.measuring import REPEATS, import_cost, report, scratch, settle

SCALARS = 10 * 20 * 50_000
WORKLOADS = {
    "10M scalars": lambda logdir: logdirs.scalar_runs(logdir, 10, 20, 50_000),
    "10M TF2 tensor scalars": lambda logdir: logdirs.scalar_runs(logdir, 10, 20, 50_000, tensors=True),
    "200,000 histograms": lambda logdir: logdirs.histogram_runs(logdir, 10, 20, 1000),
    "10,000 images": lambda logdir: logdirs.image_runs(logdir, 10, 1000, 200_000),
}


def rust_seconds(logdir):
    command = [tensorboard_data_server.server_binary(), "--logdir", logdir, "--reload", "once", "-v"]
    started = time.perf_counter()
    with subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", "0"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as loader:
        finished = any(b"Finished load cycle" in line for line in loader.stderr)
        seconds = time.perf_counter() - started
        loader.kill()
    assert finished, "the Rust loader ended early"
    return seconds


def compare(title, logdir, database):
    import_cost(logdir, database)
    pairs = [(import_cost(logdir, database), rust_seconds(logdir)) for _ in range(REPEATS)]
    ours, theirs = statistics.median(cost.seconds for cost, _ in pairs), statistics.median(rust for _, rust in pairs)
    megabytes = sum(path.stat().st_size for path in logdir.rglob("*tfevents*")) / 1e6
    peak = max(cost.peak_megabytes for cost, _ in pairs)
    report(
        f"{title}, {megabytes:,.0f} MB",
        f"{ours:.2f} s, {peak:.0f} MB; Rust {theirs:.2f} s; {ours / theirs:.2f} of its time",
    )


def main():
    with scratch() as folder:
        logdir, database = folder / "logs", folder / "stepwatch.db"
        for title, write in WORKLOADS.items():
            write(logdir)
            settle()
            compare(title, logdir, database)
            if "scalars" in title:
                report("  its database", f"{database.stat().st_size / SCALARS:.2f} bytes a scalar")
            shutil.rmtree(logdir)
        logdirs.scalar_runs(logdir, 10, 20, 500_000)
        settle()
        cost = import_cost(logdir, database)
        report("100M scalars", f"{cost.seconds:.1f} s, {cost.peak_megabytes:.0f} MB")


if __name__ == "__main__":
    main()
