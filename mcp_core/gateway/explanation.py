"""What one caller would see of a gateway, and why, for its operator."""

from collections.abc import Iterator

from ..principal import Principal
from ..wire.codec import Object
from .backend import Backend
from .gateway import Gateway
from .instructions import names_any
from .pin_file import Offers, PinFile, approves, approves_instructions
from .rules import Verdict

_WITHHELD = "withheld by the pins"


def explain(gateway: Gateway, principal: Principal | None, pins: PinFile) -> list[Object]:
    """A row for each thing of a gateway that runs with no pins of its own, as if it had these."""
    return [
        {"backend": name, "kind": kind, "name": key, "visible": visible, "why": why}
        for name, backend in sorted(gateway.backends.items())
        for kind, key, visible, why in _rows(
            gateway, principal, backend, pins[name].approved if name in pins else None
        )
    ]


def _rows(
    gateway: Gateway, principal: Principal | None, backend: Backend, approved: Offers | None
) -> Iterator[tuple[str, str, bool, str]]:
    name, hidden, access = backend.spec.name, [], gateway.access
    sees = access.sees(principal, backend)
    if not backend.items:
        yield "backend", name, sees, f"it is {backend.status}, so its things are not known"
    for entry in gateway.catalog.published_by(backend):
        kind, key, verdict = entry.kind, entry.target.key, access.verdict(principal, entry)
        pinned = approves(approved, kind, key, backend.items[kind][key])
        if not (verdict.allowed and pinned):
            hidden.append(key)
        why = _WITHHELD if verdict.allowed and not pinned else _why(verdict)
        yield kind.name, entry.key, verdict.allowed and pinned, why
    if text := backend.instructions:
        if not sees:
            yield "instructions", name, False, "nothing else of the backend is visible"
        elif not approves_instructions(approved, text):
            yield "instructions", name, False, _WITHHELD
        elif names_any(text, hidden):
            yield "instructions", name, False, "they name something that is hidden"
        else:
            yield "instructions", name, True, "they name nothing that is hidden"


def _why(verdict: Verdict) -> str:
    if verdict.rule is None:
        return "there are no access rules" if verdict.allowed else "no rule allows it"
    return f"rule {verdict.rule} {'allows' if verdict.allowed else 'denies'} {verdict.pattern}"
