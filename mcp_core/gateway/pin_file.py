"""What a file of pins holds, and each change that can be made to it. docs/formats.md has the format."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import attrs

from ..actions import Offered
from ..errors import Misuse
from ..protocol.lists import RESOURCES, TEMPLATES, Kind
from ..wire.codec import canonical

VERSION = 1
INSTRUCTIONS, EXTENSIONS = "instructions", "extensions"
UNPINNED = (RESOURCES, TEMPLATES)
"""These are data, which comes and goes. Every other list is pinned, also an extension's."""

Offers: TypeAlias = dict[str, dict[str, Any]]
"""A backend's items as it gave them, by the name of their list and then by their own."""

_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]")
_BLANK = re.compile("[\u034f\u115f\u1160\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
"""Characters that count as printable, and show nothing."""


@attrs.frozen
class Pinned:
    """One backend's part of the file."""

    approved: Offers
    withheld: Offers = attrs.field(factory=dict)


PinFile: TypeAlias = dict[str, Pinned]


class Change(NamedTuple):
    """An item that waits for approval. `old` is None for one that has appeared."""

    backend: str
    kind: str
    key: str
    old: Any
    new: Any


def load(data: bytes) -> PinFile:
    """Raises `ValueError`, with words that can follow the file's name."""
    try:
        document = json.loads(data)
        canonical(document)
    except json.JSONDecodeError as error:
        raise ValueError(f"is damaged at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError, Misuse):
        raise ValueError("is damaged: it is not JSON") from None
    match document:
        case {"version": int(version)} if version > VERSION:
            raise ValueError(f"is in the newer format {version}, and we read {VERSION}; upgrade mcp-sansio")
        case {"version": 1, "backends": dict(backends)} if all(map(_is_pinned, backends.values())):
            return {name: Pinned(**pinned) for name, pinned in backends.items()}
    raise ValueError("is damaged: it does not have the form of a file of pins")


def _is_pinned(value: Any) -> bool:
    if type(value) is not dict or value.keys() - {"withheld"} != {"approved"}:
        return False
    return all(type(part) is dict and all(type(v) is dict for v in part.values()) for part in value.values())


def dump(pins: PinFile) -> bytes:
    backends = {
        name: {"approved": pinned.approved, **({"withheld": pinned.withheld} if pinned.withheld else {})}
        for name, pinned in pins.items()
    }
    return (legible({"version": VERSION, "backends": backends}) + "\n").encode()


def legible(value: Any) -> str:
    """JSON with a value on each line, in which whatever a reader could not see is spelled out."""

    def spell(found: re.Match[str]) -> str:
        return found[0] if found[0].isprintable() and not _BLANK.match(found[0]) else ascii_json(found[0])

    def ascii_json(character: str) -> str:
        return "\\u007f" if character == "\x7f" else json.dumps(character)[1:-1]

    return _BEYOND_ASCII.sub(spell, json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False))


def has(offers: Offers, kind: str, key: str, item: Any) -> bool:
    # To Python, true and 1 are equal; in a schema they are not.
    return key in offers.get(kind, ()) and canonical(offers[kind][key]) == canonical(item)


def approves(approved: Offers | None, kind: Kind, key: str, item: Any) -> bool:
    """None stands for a gateway without pins."""
    return approved is None or kind in UNPINNED or has(approved, kind.name, key, item)


def approves_instructions(approved: Offers | None, text: str) -> bool:
    return approved is None or has(approved, *as_offer(text))


def as_offer(instructions: str) -> tuple[str, str, list[str]]:
    """They are kept as a list of lines, which a diff can show."""
    return INSTRUCTIONS, "lines", instructions.split("\n")


def each(offers: Offers) -> Iterator[tuple[str, str, Any]]:
    return ((kind, key, item) for kind, items in offers.items() for key, item in items.items())


def gather(items: Iterable[tuple[str, str, Any]]) -> Offers:
    offers: Offers = {}
    for kind, key, item in items:
        offers.setdefault(kind, {})[key] = item
    return offers


def note(pins: PinFile, offered: Offered) -> PinFile:
    """The file after a gateway's report. Of two first reports of a backend, the earlier stays."""
    old = pins.get(offered.backend)
    if old is None:
        return {**pins, offered.backend: Pinned(offered.offers)} if offered.why == "first" else pins
    kept = old.withheld if offered.why == "missing" else {}
    waiting = (item for item in (*each(kept), *each(offered.offers)) if not has(old.approved, *item))
    return {**pins, offered.backend: Pinned(old.approved, gather(waiting))}


def changes(pins: PinFile) -> list[Change]:
    found = [
        Change(name, kind, key, pinned.approved.get(kind, {}).get(key), item)
        for name, pinned in pins.items()
        for kind, key, item in each(pinned.withheld)
    ]
    return sorted(found, key=lambda change: change[:3])


def digest(shown: Iterable[Change]) -> str:
    """Names exactly these changes, so that a backend cannot slip in another while its operator reads."""
    return hashlib.sha256(canonical([list(change) for change in shown])).hexdigest()[:32]


def approve(pins: PinFile, approved: Iterable[Change]) -> PinFile:
    pins = dict(pins)
    for backend, kind, key, _, item in approved:
        old = pins[backend]
        pins[backend] = Pinned(
            gather([*each(old.approved), (kind, key, item)]),
            gather(other for other in each(old.withheld) if other[:2] != (kind, key)),
        )
    return pins
