"""What a call of the client's `log` costs the training, with the sending thread at work beside it."""

import logging
import time
from importlib.util import find_spec

import numpy as np

import stepwatch_client
from benchmarks.measuring import report, scratch, serving

CALLS = 50_000


def measure(work, url, spool, metrics):
    cpu_before = time.process_time()
    with stepwatch_client.init(work, url=url, spool_dir=spool) as run:
        started, own_before = time.perf_counter(), time.thread_time()
        for step in range(CALLS):
            run.log(metrics, step)
        seconds, own_seconds = time.perf_counter() - started, time.thread_time() - own_before
    cpu_seconds = time.process_time() - cpu_before
    wall, own, whole = (each / CALLS * 1e6 for each in (seconds, own_seconds, cpu_seconds))
    report(work, f"{wall:.1f} µs a call; CPU {own:.1f} µs in the caller, {whole:.1f} µs with the sending")


def main():
    logging.getLogger("stepwatch_client").setLevel(logging.ERROR)
    floats = {"loss": 0.5, "lr": 1e-3, "grad_norm": 1.25, "accuracy": 0.9, "tokens": 4096.0}
    kinds = {"one float": {"loss": 0.5}, "five floats": floats}
    kinds["five NumPy scalars"] = {tag: np.float32(value) for tag, value in floats.items()}
    if find_spec("torch"):
        import torch

        kinds["five CPU tensors"] = {tag: torch.tensor(value) for tag, value in floats.items()}
    with scratch() as folder:
        with serving(folder) as (server, _):
            for kind, metrics in kinds.items():
                measure(f"log() of {kind}", server.url, folder / "spool", metrics)
        measure("log() of five floats, with the server away", server.url, folder / "spool", floats)


if __name__ == "__main__":
    main()
