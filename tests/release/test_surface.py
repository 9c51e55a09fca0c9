"""Every name, argument and flag that the release documents is still there, and is used in the same way."""

import json
import re
from pathlib import Path

import pytest

from mcp_core.version import VERSION

from . import surface


def changes(old, new):
    """How a call that suits the parameters `old` could fail, or mean something else, with `new`."""
    old_places, new_places = ([p for p in each if p[1] in ("position", "either")] for each in (old, new))
    by_name = {p[0]: p for p in new if p[1] in ("either", "keyword")}
    kept = []
    for place, (name, kind, default) in enumerate(old):
        if place < len(old_places):
            now = new_places[place] if place < len(new_places) else None
            now = now if kind == "position" or now == by_name.get(name) else None
        elif kind == "keyword":
            now = by_name.get(name)
        else:
            now = next((p for p in new if p[1] == kind), None)
        kept.append(now)
        if now is None:
            yield f"no longer takes {name} as it did"
        elif default is not None and now[2] is None:
            yield f"now requires {name}"
        elif default not in (None, "...", now[2]):
            yield f"has the default {now[2]} for {name}, and had {default}"
    yield from (f"now requires {p[0]}" for p in new if p[2] is None and not any(p is each for each in kept))


def breaks(old, new):
    for name, was in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        yield from (f"{name} is no longer {fact}" for fact in was["is"] if fact not in new[name]["is"])
        if (took := was.get("parameters", [])) is not None:
            yield from (f"{name} {how}" for how in changes(took, new[name].get("parameters") or []))


@pytest.fixture(scope="module")
def released_version(release):
    return release.run("-c", "from mcp_core.version import VERSION; print(VERSION)").strip()


@pytest.fixture(scope="module")
def promised(release, released_version):
    found = release.run("-c", Path(surface.__file__).read_text(encoding="utf-8"))
    return json.loads(found.replace(repr(released_version), repr(VERSION)))  # It is some names' default.


def test_all_that_the_release_documents_is_there(promised):
    assert list(breaks(promised, surface.surface())) == []


def test_no_word_of_the_releases_reference_escapes_that_check(release, promised):
    page = (release.tree / "docs" / "reference.md").read_text(encoding="utf-8")
    listed = re.findall(r"^ *- (?:Also: )?\**`([^`]+)`", page, re.MULTILINE)
    words = {word for text in listed for word in re.findall(r"(?<![=\w'.])[a-z]\w+|^\w+", text)}
    assert len(words) > 500
    assert words - {*re.findall(r"\w+", json.dumps(promised))} == {"await"}


def test_the_version_has_risen(released_version):
    assert [*map(int, VERSION.split("."))] > [*map(int, released_version.split("."))]


@pytest.mark.parametrize(
    ("changed", "fault"),
    [
        (lambda a, /, b, c=1, d=2, *, e=3, f=4: 0, None),
        (lambda renamed, b, c=1, e=3: 0, None),
        (lambda a, /, c=1, b=2, *, e=3: 0, "no longer takes b as it did"),
        (lambda a, b, /, c=1, *, e=3: 0, "no longer takes b as it did"),
        (lambda a, /, b, *, c=1, e=3: 0, "no longer takes c as it did"),
        (lambda a, /, b, c=1: 0, "no longer takes e as it did"),
        (lambda a, /, b, c, *, e=3: 0, "now requires c"),
        (lambda a, /, b, c=1, *, e=3, f: 0, "now requires f"),
        (lambda a, /, b, c=2, *, e=3: 0, "has the default 2 for c, and had 1"),
    ],
)
def test_the_check_tells_an_addition_from_a_break(changed, fault):
    old = surface.signature(lambda a, /, b, c=1, *, e=3: 0)
    assert next(changes(old, surface.signature(changed)), None) == fault


def test_the_check_misses_no_name_flag_or_starred_parameter(promised):
    today = surface.surface()
    del today["mcp_adapters.Client.call_tool"], today["mcp-sansio serve --reload"]
    today["mcp_adapters.Client.tools"]["is"] = ["a function"]
    today["mcp_core.trace.Recorder.hub"]["parameters"].pop()
    assert sorted(breaks(promised, today)) == [
        "mcp-sansio serve --reload is gone",
        "mcp_adapters.Client.call_tool is gone",
        "mcp_adapters.Client.tools is no longer a coroutine function",
        "mcp_core.trace.Recorder.hub no longer takes options as it did",
    ]
