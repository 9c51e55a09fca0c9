"""Sees every request ahead of its dispatch, and keeps a record for each host."""

import functools
from collections.abc import Callable, Iterator

from ...machine.agenda import Timer
from ...protocol.lists import FILTER_KEYS, KINDS, TEMPLATES, TOPICS
from ...server.announcer import Listener
from ...server.call import ServerCall
from ...server.hub import Hub
from ...server.session import ServerSession
from ...server.task_methods import METHODS as TASK_METHODS
from ...text import excerpt
from ...wire.codec import member
from ...wire.envelope import as_id
from .record import REACTION_TIME, Record, Trial

_TOPIC_OF = {kind.method: kind.topic for kind in KINDS.values() if kind is not TEMPLATES}
_HOSTS = 32
_TRIALS = 100


class Observer:
    """Keeps a `Record` of each host, by name, version and revision, since a stateless host has no session."""

    def __init__(self, hub: Hub) -> None:
        self.records: dict[tuple[str, str], Record] = {}
        self._hub = hub
        self._timers: dict[Timer, None] = {}
        self._running: dict[ServerCall, Record] = {}

    def record_of(self, call: ServerCall) -> Record:
        key = _identity(call)
        if key not in self.records:
            if len(self.records) >= _HOSTS:
                del self.records[next(iter(self.records))]
            self.records[key] = Record(call.peer)
        record = self.records[key]
        record.peer = call.peer
        if not call.peer.revision.stateless:
            record.sessions[call.session] = None
        return record

    def see(self, call: ServerCall) -> Record | None:
        if call.session.peer is None and not call.peer.revision.stateless:
            return None
        record = self.record_of(call)
        if call.method in _TOPIC_OF:
            self._listed(record, _TOPIC_OF[call.method], first=call.params.get("cursor") is None)
        elif call.method == "tools/call":
            self._called(record, call)
        elif call.method == "subscriptions/listen":
            wanted = call.params.get("notifications")
            record.listened.update(topic for topic, key in FILTER_KEYS.items() if member(wanted, key) is True)
        elif call.method in TASK_METHODS[call.peer.revision.tasks]:
            record.task_methods[call.method] = record.task_methods.get(call.method, 0) + 1
            if call.method == "tasks/cancel":
                record.cancelled = record.cancelled or "tasks/cancel"
        self._note_channels(record)
        return record

    def forget(self, session: ServerSession) -> None:
        for record in self.records.values():
            record.sessions.pop(session, None)

    def announce(self) -> None:
        """The lists have just changed. Send the notices now, so that each delay counts from its notice."""
        for record in self.records.values():
            self._note_channels(record)
            for topic in record.listed:
                listeners = list(self._listeners(record, topic))
                if not listeners:
                    if record.sessions or record.peer.revision.stateless:
                        record.unnotified.add(topic)
                    continue
                trials = record.trials.setdefault(topic, [])
                trials[:] = [*trials[1 - _TRIALS :], Trial(self._hub.agenda.now)]
                self.after(REACTION_TIME, functools.partial(self._time_up, record, topic, trials[-1]))
            for topic in TOPICS:
                for listener in self._listeners(record, topic):
                    self._hub.announcer.flush(listener)

    def after(self, seconds: float, step: Callable[[], None]) -> None:
        def run() -> None:
            del self._timers[timer]
            step()

        timer = Timer(self._hub.agenda, run)
        timer.start(seconds)
        self._timers[timer] = None

    def close(self) -> None:
        while self._timers:
            self._timers.popitem()[0].stop()

    def _listed(self, record: Record, topic: str, *, first: bool) -> None:
        if not first:
            record.paged[topic] = True
            return
        if topic not in record.listed:
            self.after(REACTION_TIME, functools.partial(self._unpaged, record, topic))
        record.listed[topic] = record.listed.get(topic, 0) + 1
        # One fetch answers every outstanding notice. Further fetches are counted for the latest notice.
        for trial in (trials := record.trials.get(topic, [])):
            elapsed = self._hub.agenda.now - trial.at
            trial.fetches += elapsed < REACTION_TIME and (trial.delay is None or trial is trials[-1])
            trial.delay = elapsed if trial.delay is None else trial.delay

    def _called(self, record: Record, call: ServerCall) -> None:
        if "requestState" not in call.params:  # A further round is the same call.
            record.calls += 1
            record.tokens += as_id(call.meta.get("progressToken")) is not None
        record.running += 1
        record.overlap = max(record.overlap, record.running)
        if "tools" in record.listed:
            record.paged.setdefault("tools", False)  # It has gone on to use the list.
        self._running[call] = record

    def ended(self, call: ServerCall) -> None:
        if call.method == "initialize" and call.session.peer is not None:
            self._note_channels(self.record_of(call))
        if (record := self._running.pop(call, None)) is None:
            return
        record.running -= 1
        if call.aborted and call.task is None and not call.session.closed:
            # There, closing the stream is how a client cancels (2026-07-28, basic/patterns/cancellation).
            closing = call.peer.revision.stateless and call.link.exchanges
            how = "it closed the call's stream, as a lost connection would too"
            record.cancelled = how if closing else "notifications/cancelled for a running call"

    def _time_up(self, record: Record, topic: str, trial: Trial) -> None:
        trial.missed = not trial.fetches and any(self._listeners(record, topic))

    def _unpaged(self, record: Record, topic: str) -> None:
        if any(self._listeners(record, topic)):
            record.paged.setdefault(topic, False)

    def _note_channels(self, record: Record) -> None:
        if not record.listened and any(map(_has_stream, record.sessions)):
            record.listened.update(TOPICS)

    def _listeners(self, record: Record, topic: str) -> Iterator[Listener]:
        yield from (session.own_listener() for session in record.sessions if _has_stream(session))
        for session in self._hub.sessions if record.peer.revision.stateless else ():
            for call, listener in session.listeners.items():
                if (
                    call is not None
                    and topic in listener.told
                    and self.records.get(_identity(call)) is record
                ):
                    yield listener


def _identity(call: ServerCall) -> tuple[str, str]:
    name, version = (member(call.peer.info, part) for part in ("name", "version"))
    return excerpt(f"{name or 'an unnamed host'} {version or ''}".strip(), 80), call.peer.revision.name


def _has_stream(session: ServerSession) -> bool:
    """Whether notices can reach this session. Only one of Streamable HTTP can lack a stream."""
    return not session.closed and getattr(session.link, "listening", True)
