"""The checks of a server's lists: their items, their order, and whether their changes are announced."""

from collections.abc import Iterable

from ..errors import CallError, CallTimeout
from ..protocol.lists import KINDS, NOTICES, TEMPLATES, TOPICS, Kind
from ..wire.codec import Object, member
from .items import audit
from .strict import quote
from .visit import Script, Visit

Lists = dict[Kind, list[Object]]

_GRACE = 1.0
"""How long a notice may trail its change."""
_STORM = 5
_NAMED = 20


def check_lists(visit: Visit) -> Script[Lists]:
    """Read each list twice. Its order should not vary (2026-07-28, server/tools)."""
    report, session = visit.report, visit.session
    declared = [kind for kind in KINDS.values() if session.capabilities.get(kind.topic) is not None]
    first = yield from _read(visit, declared)
    _audit(visit, first)
    second = yield from _read(visit, first, again=True)
    for kind, items in second.items():
        before, after = ([item[kind.key] for item in each] for each in (first[kind], items))
        if before != after and sorted(before) == sorted(after):
            at = next(at for at, key in enumerate(before) if key != after[at])
            evidence = f"from item {at + 1}: {quote(before[at : at + 4])}, then {quote(after[at : at + 4])}"
            visit.violate("unstable-order", f"the {kind.name} came in two orders", evidence)
    if first:
        report.passed("items", ", ".join(f"{kind.name} {len(items)}" for kind, items in first.items()))
    if second:
        report.passed("paging", "each list ends, and came twice in the same order")
    for check in ("items", "paging"):
        report.unknown(check, "no list could be read" if declared else "no list is declared")
    return second


def watch(visit: Visit, lists: Lists, meanwhile: Script[None], seconds: float) -> Script[None]:
    """Count the notices during `meanwhile` and for `seconds` more, and compare them with what changed."""
    session = visit.session
    lists = yield from _read(visit, lists)
    visit.changes.clear()
    session.forget_notices()
    yield from meanwhile
    if seconds:
        visit.tell(f"Watching for {seconds:g} s. Change something now.")
    yield seconds or _GRACE, lambda: visit.lost
    if visit.lost:
        return
    # The session has refetched after each notice. What a further fetch finds was not announced.
    counted = {**session.notices}
    yield from _read(visit, [kind for kind in lists if session.catalog.lists[kind].due])
    announced = len(visit.changes)
    after = yield from _read(visit, lists, again=True)
    unannounced = {KINDS[change.kind].topic for change in visit.changes[announced:]}
    yield _GRACE, lambda: all(session.notices[topic] > counted[topic] for topic in unannounced)
    _audit(visit, after)
    notes = [
        _judge(visit, topic, silent=topic in unannounced and session.notices[topic] == counted[topic])
        for topic in TOPICS
        if any(kind.topic == topic for kind in after)
    ]
    if visit.changes or any(session.notices.values()):
        visit.report.passed("notices", "; ".join(notes))
    else:
        visit.report.unknown("notices", "no notice came, and no list changed")


def _judge(visit: Visit, topic: str, *, silent: bool) -> str:
    session, count = visit.session, visit.session.notices[topic]
    changes = [change for change in visit.changes if KINDS[change.kind].topic == topic]
    diff = {
        part: list(dict.fromkeys(key for change in changes for key in getattr(change, part)))[:_NAMED]
        for part in ("added", "removed", "changed")
    }
    visit.report.changes[topic] = {"notices": count, "differed": bool(changes), **diff}
    what = ", ".join(f"{part} {quote(keys)}" for part, keys in diff.items() if keys)
    wire = f"{count} of {NOTICES[topic]}; {what or 'the same list before and after'}"
    if (changes or count) and not member(session.capabilities, topic, "listChanged"):
        visit.violate("unannounced-list", f"the {topic} change, and do not declare listChanged", wire)
    elif silent:
        visit.violate("silent-change", f"the {topic} changed, and no notice followed", wire)
    if count and not changes:
        visit.violate("idle-notice", f"a notice came, and the {topic} did not differ", wire)
    if session.bursts[topic] > _STORM:
        visit.violate("notice-storm", f"{session.bursts[topic]} notices for the {topic} in a second", wire)
    return f"{topic}: {count} notice{'s' * (count != 1)}, {'differed' if changes else 'the same'}"


def check_undeclared(visit: Visit) -> Script[None]:
    """Ask for the lists that are not declared. A server need not answer, so silence is no finding."""
    session = visit.session
    kinds = [k for k in KINDS.values() if k is not TEMPLATES and session.capabilities.get(k.topic) is None]
    calls = [session.request(kind.method, now=visit.now, max_duration=_GRACE) for kind in kinds]
    for kind, outcome in zip(kinds, (yield from visit.finish(*calls)), strict=True):
        if type(items := member(outcome, kind.name)) is list and items:
            evidence = f"capabilities {quote(session.capabilities)}; {kind.method} gave {quote(items)}"
            visit.violate("undeclared-capability", f"it has {kind.name}, and does not declare them", evidence)


def _audit(visit: Visit, lists: Lists) -> None:
    for kind, items in lists.items():
        for item in items:
            for violation in audit(kind, item, visit.limits):
                visit.record(violation)


def _read(visit: Visit, kinds: Iterable[Kind], *, again: bool = False) -> Script[Lists]:
    """The lists that could be read. The session reports why any other could not."""
    session, limits, kinds = visit.session, visit.limits, list(kinds)
    for kind in kinds if again else ():
        session.catalog.lists[kind].invalidate()
    timeout = limits.lookup_timeout + limits.call_timeout + 1
    calls = [session.read_list(kind.name, now=visit.now, timeout=timeout) for kind in kinds]
    lists = {}
    for kind, outcome in zip(kinds, (yield from visit.finish(*calls)), strict=True):
        live = session.catalog.lists[kind]
        if isinstance(outcome, CallTimeout) and not visit.report.has("failed-refresh"):
            visit.violate(
                "paging-limit", f"{kind.method} had not ended after {timeout:g} s", "pages kept coming"
            )
        elif not isinstance(outcome, CallError) and not live.stuck:
            lists[kind] = outcome[kind.name]
    return lists
