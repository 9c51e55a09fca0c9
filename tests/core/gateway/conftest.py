import pytest

from tests.machines import tables

from .world import ERAS, World


@pytest.fixture(autouse=True)
def _transitions_are_enforced():
    with tables.enforced():
        yield


@pytest.fixture
def world():
    """Whatever a test leaves going on, closing the gateway must leave nothing behind."""
    world = World()
    yield world
    world.check_close()


@pytest.fixture(params=ERAS, ids=["old-client", "new-client"])
def client_era(request):
    return request.param


@pytest.fixture(params=ERAS, ids=["old-backend", "new-backend"])
def backend_era(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["pipes", "http"])
def http(request):
    return request.param
