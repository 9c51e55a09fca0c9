"""Holds each backend to what its operator has approved.

The file is the only memory. What a backend offers at first is served once the driver has recorded it and
given the file back, so nothing is served that a restart or another replica would not know of.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence

import attrs

from ..actions import Offered
from ..extensions import apps, events, skills
from ..machine.agenda import Agenda
from ..protocol.extensions import TASKS, offered
from ..protocol.lists import PROMPTS, TOOLS
from ..text import excerpt
from ..wire.codec import canonical
from .backend import Backend
from .naming import SEPARATOR
from .pin_file import EXTENSIONS, INSTRUCTIONS, UNPINNED, Offers, PinFile, Pinned, as_offer, each, gather, has

_NOTHING: Offers = {}
_CARRIED_EXTENSIONS = (TASKS, apps.IDENTIFIER, events.EXTENSION.identifier, skills.IDENTIFIER)
"""Their items are pinned. Of any other we know only the declaration, so that is pinned instead."""


@attrs.define
class _Review:
    """What was last found of one backend."""

    sources: Sequence[object]
    """All that it was worked out from. None of them changes in place."""
    withheld: Offers


class Pins:
    """Tells each backend what is approved, and the driver and the operator what is not."""

    def __init__(self, agenda: Agenda) -> None:
        self._recording: set[str] = set()
        """The backends whose first offers the driver has yet to record."""
        self._given = False
        self._agenda = agenda
        self._file: PinFile | None = None
        self._reviews: dict[str, _Review] = {}

    @property
    def pending(self) -> bool:
        """Whether things are withheld only until the driver has done its part."""
        return not self._given or bool(self._recording)

    def take(self, pins: PinFile | None) -> None:
        """None stands for a file that cannot be read, in which nothing is approved."""
        old, self._file = self._file or {}, None if pins is None else dict(pins)
        self._given = True
        for name, pinned in (pins or {}).items():
            if self._file and name in old and canonical(old[name].approved) == canonical(pinned.approved):
                self._file[name] = Pinned(old[name].approved, pinned.withheld)  # Its lists are not rebuilt.

    def review(self, backends: Iterable[Backend]) -> None:
        present = {backend.spec.name: backend for backend in backends}
        self._recording = {
            name for name in self._recording if name in present and name not in (self._file or ())
        }
        self._reviews = {name: review for name, review in self._reviews.items() if name in present}
        for name, backend in present.items():
            pinned = (self._file or {}).get(name)
            backend.approved = _NOTHING if pinned is None else pinned.approved
            if self._file is None or not backend.settled or TOOLS not in backend.items:
                continue
            if pinned is not None:
                self._compare(backend, pinned)
            elif name not in self._recording:
                self._recording.add(name)
                self._agenda.emit(Offered(name, gather(_offers(backend)), "first"))

    def _compare(self, backend: Backend, pinned: Pinned) -> None:
        name, last = backend.spec.name, self._reviews.get(backend.spec.name)
        own = (items for connection in backend.own.values() for items in connection.shown.values())
        sources = [pinned, backend.spec, backend.shared.session.server, *backend.items.values(), *own]
        if last and len(sources) == len(last.sources) and all(map(operator.is_, sources, last.sources)):
            return
        withheld = gather(
            (kind, key, item)
            for kind, key, item in _offers(backend)
            if not has(pinned.approved, kind, key, item) and not _filtered_out(backend, kind, key)
        )
        self._reviews[name] = _Review(sources, withheld)
        for kind, key, item in each(withheld):
            if last is None or not has(last.withheld, kind, key, item):
                what = (
                    "its instructions have" if kind == INSTRUCTIONS else f"{excerpt(key)} in its {kind} has"
                )
                how = "changed" if key in pinned.approved.get(kind, ()) else "appeared"
                backend.report_limited("warning", f"withheld until approved (mcp-sansio pins): {what} {how}")
        if last is None or canonical(withheld) != canonical(last.withheld):
            if withheld or pinned.withheld:
                self._agenda.emit(Offered(name, withheld, "changed"))
        elif any(key not in pinned.withheld.get(kind, ()) for kind, key, _ in each(withheld)):
            self._agenda.emit(Offered(name, withheld, "missing"))


def _filtered_out(backend: Backend, kind: str, key: str) -> bool:
    """Nobody need approve what the entry's `allow` and `deny` hide anyway."""
    named = kind in (TOOLS.name, PROMPTS.name)
    return named and not backend.spec.permits(key, backend.spec.name + SEPARATOR + key)


def _offers(backend: Backend) -> Iterable[tuple[str, str, object]]:
    if backend.instructions:
        yield as_offer(backend.instructions)
    for identifier, settings in offered(backend.capabilities).items():
        if identifier not in _CARRIED_EXTENSIONS:
            yield EXTENSIONS, identifier, settings
    for lists in (backend.items, *(connection.shown for connection in backend.own.values())):
        for kind, items in lists.items():
            if kind not in UNPINNED:
                yield from ((kind.name, key, item) for key, item in items.items())
