from contextlib import ExitStack

import pytest

from tests.support.receivers import Receiver


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening
