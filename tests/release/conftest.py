import pytest

from tests.adapters.stores.conftest import InRedis, InSqlite, redis_server  # noqa: F401

from .versions import ROOT, Version, unpack


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def today(release):
    return Version(release.tree, ROOT)


@pytest.fixture(scope="module", params=["upgrade", "rollback"])
def versions(request, release, today):
    """The one that writes or starts something, and the one that reads or continues it."""
    return (release, today) if request.param == "upgrade" else (today, release)


@pytest.fixture(params=["sqlite", "redis"])
def place(request, tmp_path):
    if request.param == "redis":
        return InRedis(request.getfixturevalue("redis_server"))
    return InSqlite(tmp_path / "store.db")
