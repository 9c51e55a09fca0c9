import pytest

from .site import Site


def _sites(pooled):
    """However a test leaves its client, closing it must leave no timer and no channel."""
    made = []

    def make(era, **options):
        made.append(Site(era, pooled, **options))
        return made[-1]

    yield make
    for site in made:
        site.check_close()


@pytest.fixture(params=["fetch", "pool"])
def connect(request):
    yield from _sites(request.param == "pool")


@pytest.fixture
def pooled():
    yield from _sites(True)
