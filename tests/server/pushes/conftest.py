import pytest

from tests.support.serving import serving_here


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving_here(tmp_path_factory.mktemp("server")) as running:
        yield running
