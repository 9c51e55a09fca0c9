"""A file of pins is refused as damaged, or is written back whole. Approving leaves nothing withheld."""

import pathlib

from mcp_core.gateway import pin_file
from mcp_core.wire.codec import canonical
from tests.fuzz.inputs import as_json

WORDS = [
    *rb'"approved": "withheld": "version": true 1.0 NaN 1e400 \ud800 \u202e \u001b'.split(),
    b"\xef\xbb\xbf",
]


def seeds():
    yield (pathlib.Path(__file__).parents[2] / "core/gateway/pins-1.json").read_bytes()
    old, new = ({"tools": {"t": {"n": n}}, "instructions": {"lines": ["é", str(n)]}} for n in (1, True))
    yield as_json({"version": 1, "backends": {"a": {"approved": old, "withheld": new}}})


def check(data):
    try:
        pins = pin_file.load(data)
    except ValueError as error:
        assert str(error).startswith("is ")
        return
    written = pin_file.dump(pins)
    assert all(line.isprintable() for line in written.decode().split("\n"))
    again = pin_file.load(written)
    assert canonical(_whole(again)) == canonical(_whole(pins))
    changes = pin_file.changes(pins)
    assert pin_file.digest(changes) == pin_file.digest(pin_file.changes(again))
    approved = pin_file.approve(pins, changes[:20])
    assert len(pin_file.changes(approved)) == len(changes[20:])
    assert all(
        pin_file.has(approved[each.backend].approved, each.kind, each.key, each.new) for each in changes[:20]
    )


def _whole(pins):
    return {name: [each.approved, each.withheld] for name, each in pins.items()}
