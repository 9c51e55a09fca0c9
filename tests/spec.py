"""The specification's schemas and examples, which live outside this repository.

`make peers` takes the schemas from 2025-03-26 on out of the conformance suite's package. It lacks the
schema of 2024-11-05 and the examples, so those need a copy of the specification.
"""

import functools
import json
import os
from pathlib import Path

import pytest

_ROOT = Path(__file__).resolve().parents[1]
_FOLDERS = [
    Path(os.environ.get("MCP_SPEC_DIR") or _ROOT.parent / "shared" / "spec"),
    _ROOT / ".peers" / "schemas",
]
_NO_SPECIFICATION = (
    "the pinned packages lack the schema of 2024-11-05 and the specification's examples; set MCP_SPEC_DIR to "
    "the folder `schema` in a clone of modelcontextprotocol/modelcontextprotocol"
)
ABSENT = "Absent: "
"""Starts the reason of a skip that the reader can do something about."""


def missing(reason):
    """Skip a test whose peer or data is absent; in CI, where it must be there, fail."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(ABSENT + reason)


@functools.cache
def _find(revision, name):
    return next((path for folder in _FOLDERS if (path := folder / revision / name).exists()), None)


def examples_dir():
    return _find("2026-07-28", "examples") or missing(_NO_SPECIFICATION)


def has_schema(revision):
    return _find(getattr(revision, "name", revision), "schema.json") is not None


@functools.cache
def schema(revision):
    if not has_schema(revision):
        missing(_NO_SPECIFICATION if revision == "2024-11-05" else "the schemas are absent; run `make peers`")
    return json.loads(_find(revision, "schema.json").read_text(encoding="utf-8"))
