import os

import pytest


def need(found, what):
    """Skip a test whose program is not installed, except where everything is required, as in CI."""
    if not found:
        (pytest.fail if os.environ.get("REQUIRE_ALL_TESTS") else pytest.skip)(f"{what} is not installed")
    return found
