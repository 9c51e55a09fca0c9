import concurrent.futures
import os

import pytest

from mcp_adapters import AuthError, FileCredentials, MemoryCredentials


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b'{"version": 1, "rec', "damaged"),
        (b"\xff[]", "damaged"),
        (b"", "damaged"),
        (b'{"version": 2}', "newer"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_left_alone(tmp_path, content, complaint):
    (path := tmp_path / "tokens.json").write_bytes(content)
    store = FileCredentials(path)
    for use in (lambda: store.load("key"), lambda: store.save("key", {})):
        with pytest.raises(AuthError, match=rf"tokens\.json .*{complaint}"):
            use()
    assert path.read_bytes() == content


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    store = FileCredentials(tmp_path / "tokens.json")
    store.save("key", {"n": 1})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(AuthError, match="No space left"):
        store.save("key", {"n": 2})
    assert store.load("key") == {"n": 1}
    assert sorted(os.listdir(tmp_path)) == ["tokens.json", "tokens.json.locks"]


def test_writers_of_different_keys_lose_nothing(tmp_path):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: FileCredentials(tmp_path / "t").save(str(n), {"n": n}), range(16)))
    assert [FileCredentials(tmp_path / "t").load(str(n)) for n in range(16)] == [{"n": n} for n in range(16)]


@pytest.mark.parametrize("make", [FileCredentials, lambda path: MemoryCredentials()])
def test_a_lock_keeps_out_only_its_own_key_and_only_while_it_is_held(tmp_path, make):
    store = make(tmp_path / "t")
    with store.lock("a", 1), store.lock("b", 1), pytest.raises(TimeoutError), store.lock("a", 0.01):
        pass
    with store.lock("a", 0.01):
        store.save("a", {})
    assert store.load("a") == {}
