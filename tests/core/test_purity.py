"""The core does no I/O, reads no clock, draws no randomness and has no `async`."""

import ast
from pathlib import Path

import pytest

import mcp_core

CORE = Path(mcp_core.__file__).parent
# What may be imported, with everything below it. A new name belongs here only if it is pure.
PURE = {
    *("__future__", "abc", "base64", "binascii", "bisect", "codecs", "collections", "contextlib", "copy"),
    *("dataclasses", "datetime", "enum", "fnmatch", "functools", "hashlib", "heapq", "hmac", "html"),
    *("http.HTTPStatus", "importlib", "ipaddress", "itertools", "json", "keyword", "math", "operator", "re"),
    *("string", "struct", "sys", "types", "typing", "unicodedata", "urllib.parse", "weakref", "zlib"),
    *("attr", "attrs", "cattrs", "h11", "httptools", "jsonschema_rs", "orjson", "wsproto", "mcp_core"),
    *("email.utils.parsedate_to_datetime", "io.BytesIO", "jwt", "cryptography", "snowballstemmer", "yaml"),
    "gc",  # To list the members of containers, and to pause collection during a long parse.
}
BUILTINS = {"open", "print", "input", "exec", "eval", "__import__"}
LOCKS = {"threading.Lock", "threading.RLock"}  # To guard a cache. The core starts no thread.
CLOCKS = {"now", "utcnow", "today"}
ASYNC = (ast.AsyncFunctionDef, ast.AsyncFor, ast.AsyncWith, ast.Await)


def impurities(source, allowed=PURE):
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ASYNC):
            yield f"line {node.lineno}: async"
        elif isinstance(node, ast.Call):
            called = ast.unparse(node.func)
            if (
                (called.startswith("threading.") and called not in LOCKS)
                or called in BUILTINS
                or called.rpartition(".")[2] in CLOCKS
                or called.startswith("sys.std")
            ):
                yield f"line {node.lineno}: {called}()"
        for name in names:
            if name not in {"threading", *LOCKS} and not any(
                f"{name}.".startswith(f"{pure}.") for pure in allowed
            ):
                yield f"line {node.lineno}: import {name}"


def test_the_core_is_pure():
    paths, found = sorted(CORE.rglob("*.py")), []
    for path in paths:
        name = path.relative_to(CORE).as_posix()
        allowed = PURE | {"hypothesis"} if name.startswith("testing/strategies") else PURE
        found += [f"{name}, {fault}" for fault in impurities(path.read_text(encoding="utf-8"), allowed)]
    assert paths and found == []


@pytest.mark.parametrize(
    "source",
    [
        "import time",
        "from os import urandom",
        "from urllib import request",
        "def f():\n    import random",
        "import mcp_adapters",
        "async def f(): ...",
        "datetime.datetime.now()",
        "open('f')",
        "import threading\nthreading.Thread()",
        "from threading import Timer",
        "sys.stderr.write('x')",
    ],
)
def test_each_kind_of_impurity_is_caught(source):
    assert list(impurities(source))
