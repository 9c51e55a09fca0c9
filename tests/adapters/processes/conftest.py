import sys

from tests.adapters.fixtures import anyio_backend, logged_errors, revision, server  # noqa: F401

collect_ignore_glob = ["test_*.py"] if sys.platform == "win32" else []  # They need signals, `sh` and `ps`.
