import os
from importlib import import_module
from importlib.util import find_spec

import pytest

from tests.support.needs import need


@pytest.fixture
def torch():
    need(find_spec("torch"), "PyTorch")
    module = import_module("torch")
    module.set_num_threads(1)
    module.manual_seed(0)
    return module


@pytest.fixture
def keras(request):
    """On PyTorch, unless KERAS_BACKEND names another backend."""
    need(find_spec("keras"), "Keras")
    if os.environ.setdefault("KERAS_BACKEND", "torch") == "torch":
        request.getfixturevalue("torch")
    module = import_module("keras")
    module.utils.set_random_seed(0)
    return module
