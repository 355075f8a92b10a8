"""How soon stepwatch answers."""

import psutil

from benchmarks import logdirs
from benchmarks.measuring import cost_of, import_cost, median_seconds, report, scratch, serving, settle
from tests.support.waiting import wait_for


def first_start(logdir):
    with scratch() as home, serving(home, "--logdir", logdir, env={"NUMBA_CACHE_DIR": str(home)}) as (_, seconds):
        return seconds


def main():
    report("stepwatch --help", f"{median_seconds(lambda: cost_of('--help').seconds):.2f} s")
    with scratch() as folder:
        logdir = folder / "logs"
        logdirs.scalar_runs(logdir, 10, 20, 50_000)
        settle()
        report("First start, no compiled kernels: page up", f"{median_seconds(lambda: first_start(logdir)):.2f} s")

        import_cost(logdir, folder / "stepwatch.db")
        megabytes_read = []

        def restart():
            with serving(folder, "--logdir", logdir) as (server, seconds):
                wait_for(lambda: "Loaded" in server.output)
                megabytes_read.append(psutil.Process(server.process.pid).io_counters().read_chars / 1e6)
                return seconds

        seconds = median_seconds(restart)
        report(
            "Restart on 10M imported scalars: page up",
            f"{seconds:.2f} s; {max(megabytes_read):.0f} MB read, code included",
        )


if __name__ == "__main__":
    main()
