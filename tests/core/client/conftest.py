import pytest

from tests.machines import tables


@pytest.fixture(autouse=True)
def _transitions_follow_their_tables():
    with tables.enforced():
        yield
