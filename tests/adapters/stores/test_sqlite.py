import concurrent.futures
import contextlib
import queue
import sqlite3
import threading
from pathlib import Path

import pytest

from mcp_adapters import Server, StoreError, open_store
from mcp_core import Load, Publish, Save

from .conftest import InSqlite
from .fleet import Fleet
from .wire import STATELESS, Visitor

GOLDEN = (Path(__file__).parent / "golden" / "store-1.sql").read_text()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def rows(path, query):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


def opened(path, namespace="test"):
    return contextlib.closing(open_store(f"sqlite:///{path}", namespace))


def test_the_golden_file_is_served_and_swept(path):
    execute(path, GOLDEN)
    with contextlib.closing(Fleet(InSqlite(path), "threads")) as fleet:
        assert Visitor(STATELESS).task_text(fleet.start("a"), "golden") == "kept"
    assert rows(path, "SELECT 1 FROM items WHERE expires < 2 UNION SELECT 1 FROM bus WHERE id = 7") == []


def test_a_new_file_is_private_and_has_the_golden_schema(path, tmp_path):
    with opened(path) as store:
        store.perform([Save("k", b"v", 60)])
        modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    assert modes == {"store.db": 0o600, "store.db-wal": 0o600, "store.db-shm": 0o600}
    execute(tmp_path / "golden.db", GOLDEN)
    for query in ("SELECT sql FROM sqlite_master", "PRAGMA user_version", "PRAGMA application_id"):
        assert rows(path, query) == rows(tmp_path / "golden.db", query)


def cut_short(path):
    execute(path, GOLDEN)
    path.write_bytes(path.read_bytes()[:5000])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: execute(path, f"{GOLDEN} PRAGMA user_version = 2;"), "in format 2, and we read 1"),
        (lambda path: execute(path, "CREATE TABLE orders (id)"), "another program's database"),
        (lambda path: path.write_text("a shopping list\n" * 100), "not a database"),
        (lambda path: path.write_text("x"), "not a database"),
        (cut_short, "damaged"),
    ],
)
def test_a_file_that_we_cannot_read_is_refused_and_left_alone(path, make, cause):
    make(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=rf"store\.db.*{cause}"):
        Server("test", store=f"sqlite:///{path}")
    assert path.read_bytes() == before


def test_a_file_that_a_newer_release_upgrades_while_we_run_is_not_written_again(path):
    with opened(path) as store:
        store.perform([Save("k", b"old", 60)])
        execute(path, "PRAGMA user_version = 2")
        with pytest.raises(StoreError, match="in format 2, and we read 1"):
            store.perform([Save("k", b"new", 60)])
    assert rows(path, "SELECT value FROM items") == [(b"old",)]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(StoreError, match=r"absent.*No such file or directory"):
        Server("test", store=f"sqlite:///{tmp_path}/absent/store.db")


def test_replicas_that_start_together_make_one_file(path):
    def start(number):
        together.wait()
        with opened(path) as store:
            store.perform([Save(str(number), b"", 60)])

    together = threading.Barrier(6)
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(start, range(6)))
    assert rows(path, "SELECT count(*) FROM items") == [(6,)]


def test_namespaces_share_nothing_and_a_message_swept_unread_is_a_gap(path):
    heard = queue.SimpleQueue()
    with opened(path) as ours, opened(path, "other") as theirs:
        leave = ours.subscribe(heard.put, lambda: heard.put("gap"))
        theirs.perform([Save("k", b"theirs", 60), Publish(b"theirs")])
        assert ours.perform([Load("k"), Publish(b"ours")]) == [None, None]
        assert heard.get(timeout=15) == b"ours"
        execute(path, "BEGIN; INSERT INTO bus VALUES (NULL, 'test', 1, x''); DELETE FROM bus; COMMIT;")
        assert heard.get(timeout=15) == "gap"
        leave()
    assert heard.empty()
