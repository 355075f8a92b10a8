import time


def wait_for(condition, seconds=90):
    """Poll until the condition is truthy, and return it. The limit leaves room for compiling the kernels."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not true after {seconds} s"
        time.sleep(0.02)
    return result
