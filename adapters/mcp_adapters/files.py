"""Files that several processes share: locking one, replacing it whole, and seeing that it has changed."""

import contextlib
import os
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(path: Path, timeout: float) -> Iterator[None]:
    """Hold the lock that this file stands for. Raises `TimeoutError`."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        deadline = time.monotonic() + timeout
        while not try_lock(descriptor):
            if time.monotonic() >= deadline:
                raise TimeoutError
            time.sleep(0.02)
        yield
    finally:
        os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def write_atomically(path: Path, data: bytes, like: os.stat_result | None = None) -> None:
    """A reader finds the old content or the new. The mode and owner are those of `like`, or else private."""
    descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if like is not None and sys.platform != "win32":
            os.chmod(draft, stat.S_IMODE(like.st_mode))
            with contextlib.suppress(PermissionError):
                os.chown(draft, like.st_uid, like.st_gid)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


def file_version(path: Path) -> object:
    """What changes when the file does. A pipe can be read only once, so it never changes."""
    try:
        facts = path.stat()
    except OSError as error:
        return error.errno
    if not stat.S_ISREG(facts.st_mode):
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
