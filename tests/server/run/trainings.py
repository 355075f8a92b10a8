"""A real training, small enough to start at once. Its arguments: LEARNING_RATE STEPS [LOGDIR [--quiet]]."""

import math
import os
import random
import socket
import sys
import time
from pathlib import Path


def losses(learning_rate):
    """Least squares by gradient descent. From step 30 on it uses the given rate."""
    generator, weight = random.Random(0), 0.0
    for step in range(1_000_000):
        inputs = [generator.gauss(0, 1) for _ in range(256)]
        errors = [(weight - 3) * x + generator.gauss(0, 0.5) for x in inputs]
        yield sum(error * error for error in errors) / len(errors)
        gradient = 2 * sum(error * x for error, x in zip(errors, inputs, strict=True)) / len(errors)
        weight -= (learning_rate if step >= 30 else 0.02) * gradient


def main(learning_rate, steps, logdir=None, quiet=None):
    if logdir:
        from tests.support.events import append, event, scalar
    name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}.0"
    for step, loss in zip(range(int(steps)), losses(float(learning_rate)), strict=False):
        if not quiet:
            print(f"step {step} loss {loss:.6g}")
        if logdir:
            append(
                Path(logdir),
                event(step, scalar("loss", loss if loss < 1e38 else math.inf), wall_time=time.time()),
                name,
            )
        time.sleep(0.02)


if __name__ == "__main__":
    main(*sys.argv[1:])
