"""Importing console logs, as a whole process."""

import numpy as np

from benchmarks import logdirs
from benchmarks.measuring import import_cost, median_seconds, report, scratch

MEGABYTES = 200
LINES = {
    "short lines": "iter {step}: loss {loss:.4f}, time {other:.2f}ms, mfu {other:.2f}%\n",
    "time stamps and five numbers": (
        "2025-03-01 12:{minute:02}:{second:02},{milli:03} INFO [rank0] step={step} loss={loss:.5f} lr={rate:.3e} "
        "grad_norm={other:.3f} tokens_per_second={other:.1f} memory=31.2GB\n"
    ),
}


def write_log(path, line):
    steps = MEGABYTES * 1_000_000 // len(line.format(step=10**6, loss=1, other=1, rate=1, minute=0, second=0, milli=0))
    values = logdirs.curves(["loss", "other"], 0, steps, np.random.default_rng(0)).tolist()
    with path.open("w") as file:
        for step, (loss, other) in enumerate(values):
            clock = {"minute": step // 60_000 % 60, "second": step // 1000 % 60, "milli": step % 1000}
            file.write(line.format(step=step, loss=loss, other=other, rate=1e-3 / (1 + step / 1e5), **clock))


def main():
    for title, line in LINES.items():
        with scratch() as folder:
            (folder / "logs").mkdir()
            write_log(log := folder / "logs" / "train.log", line)
            seconds = median_seconds(
                lambda folder=folder: import_cost(folder / "logs", folder / "stepwatch.db").seconds, 3
            )
            report(f"One console log, {title}", f"{log.stat().st_size / 1e6 / seconds:.0f} MB a second")


if __name__ == "__main__":
    main()
