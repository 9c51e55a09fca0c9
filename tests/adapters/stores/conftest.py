import contextlib
import sqlite3
import uuid

import pytest

from mcp_adapters import MemoryStore, StoreError, open_store

from .programs import Redis


class InMemory(MemoryStore):
    """A place gives `store()` for a `Server`, and can be taken `down()`."""

    def __init__(self):
        super().__init__(shared=True)
        self._up = True

    def store(self):
        return self

    def perform(self, requests):
        if not self._up:
            raise StoreError("it is down")
        return super().perform(requests)

    @contextlib.contextmanager
    def down(self):
        self._up = False
        yield
        self._up = True


class InSqlite:
    def __init__(self, path):
        self.path = path
        self.timeout = 2

    def store(self):
        return f"sqlite:///{self.path}?timeout={self.timeout}"

    @contextlib.contextmanager
    def down(self):
        with contextlib.closing(sqlite3.connect(self.path)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield


class InRedis:
    def __init__(self, server):
        self.server = server
        self._namespace = uuid.uuid4().hex

    def store(self):
        return f"{self.server.url}?namespace={self._namespace}"

    @contextlib.contextmanager
    def down(self):
        self.server.kill()
        try:
            yield
        finally:
            self.server.start()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis"), "--appendonly", "yes", "--appendfsync", "no") as server:
        yield server


@pytest.fixture(params=["memory", "sqlite", "redis"])
def place(request, tmp_path):
    if request.param == "redis":
        return InRedis(request.getfixturevalue("redis_server"))
    return InMemory() if request.param == "memory" else InSqlite(tmp_path / "store.db")


@pytest.fixture
def connect(place):
    """Opens the store once more, as another process would."""

    def connect():
        store = place.store()
        store = open_store(store, "test") if isinstance(store, str) else store
        stack.callback(store.close)
        return store

    with contextlib.ExitStack() as stack:
        yield connect
