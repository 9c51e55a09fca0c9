"""A client's copy of one list, kept up to date.

`_wanted` counts the reasons to refresh: notices, gaps, expiry and misses. (A gap is a time in which notices
may have been lost, and a miss is a look-up of a name that is not listed.) A refresh covers the reasons that
came before it started. A read waits until the reasons that came before the read are covered, and no longer,
so endless change cannot starve it. One refresh is in flight at a time, so an older answer never replaces a
newer one.

A result can overtake the notice of a change that its call made, on any transport. So a tool call leaves the
list unconfirmed, unless the server has said that its results tell of changes. That becomes a reason to
refresh only when somebody reads the list, so calls never pay for it. `_needed` is the latest reason of any
other sort.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeAlias

from ..actions import CatalogChanged, Violation
from ..errors import METHOD_NOT_FOUND, BadResponse, CallError, CallTimeout, RemoteError, retry_delay
from ..machine.agenda import Timer
from ..machine.debounce import Debouncer
from ..machine.requests import Outcome, Request
from ..protocol.extensions import offered
from ..protocol.lists import TEMPLATES, TOPICS, Kind
from ..wire.codec import Object, canonical, written_alike
from .call import Call
from .detection import NO_ANSWER, FailureKind, failure_kind
from .output_check import OutputCheck
from .paging import Paging
from .refresh_guard import RefreshGuard

if TYPE_CHECKING:
    from .session import ClientSession

Reader: TypeAlias = Callable[[CallError | None], None]


class LiveList:
    """One of a server's lists: its items, the reads that wait for it, and its refreshes."""

    def __init__(
        self, session: ClientSession, kind: Kind, guard: RefreshGuard, extension: str | None = None
    ) -> None:
        self.kind = kind
        self._extension = extension
        self.items: dict[str, Object] | None = None
        self.scope = "private"
        self.withheld = False
        """The items were fetched with other credentials, so they cannot stand in for a failed refresh."""
        self.version = 0
        """Rises whenever the items or their order change, and at no other time."""
        self._session = session
        self._outbound = session.outbound
        self._agenda = session.agenda
        self._limits = session.limits
        self._requests = session.requests
        self._guard = guard
        self._tracked = False
        """Somebody has shown an interest, so the list is refreshed whenever it may have changed."""
        self._shown = False
        """The list is wanted for itself, and not only to look up the tool of a call."""
        self._wanted, self._covered, self._covering = 1, 0, 0
        self._needed = 1
        self.due = True
        """A change has been announced, or a gap has passed, and the list is not yet fetched."""
        self._hinted = False
        self._calls_seen = 0, 0
        """The counts of tool calls, and of hintless ones, that the latest refresh is sure to follow."""
        self._readers: dict[Hashable, tuple[int, Reader]] = {}
        self._request: Request[Call] | None = None
        self._started_at = 0.0
        self._passes = self._restarts = 0
        self._changed_while_paging = False
        self._incomplete = False
        self._server_stale = False
        """The server marked the list stale. No notice tells when that is over, so every read asks again."""
        self._ignored = False
        """The server never answered this method, so it is not asked again until a notice or a gap."""
        self._failures = 0
        self._ttl, self._expires_at = 0.0, 0.0
        self._poll_interval = 0.0
        self._next_miss_at = float("-inf")
        self._checks: dict[str, OutputCheck] = {}
        self._debouncer = Debouncer(self._agenda, self._limits, self.advance)
        self._later = Timer(self._agenda, self._when_due)
        """The next retry or poll."""

    # Reading.

    def view(self, *, confirmed: bool) -> Object | None:
        """The list in the form of a result, with `stale` set if it is not known to be true."""
        if self.items is None or self.withheld:
            return None
        stale = self.stale or not confirmed
        items = list(self.items.values())
        return {self.kind.name: items, "stale": stale, "cacheScope": self.scope, "version": self.version}

    def get(self, key: str) -> Object | None:
        return None if self.items is None else self.items.get(key)

    def settings(self, capabilities: Object) -> Any:
        """The capability that offers this list, or None."""
        if self._extension is None:
            return capabilities.get(self.kind.topic)
        return offered(capabilities).get(self._extension)

    def knows(self, key: str) -> bool:
        return not self.due and self.items is not None and key in self.items

    @property
    def stale(self) -> bool:
        """There is a known reason to think that the items are incomplete or out of date."""
        return self._incomplete or self._server_stale or self.due or self._failures > 0

    @property
    def unconfirmed(self) -> bool:
        """A tool call may have changed the list since it was fetched, or the server did not vouch for it."""
        return self._wanted > self._covered or self._server_stale or self._called_since()

    @property
    def refreshing(self) -> bool:
        return self._request is not None

    @property
    def stuck(self) -> bool:
        """Refreshes are failing or hanging, so there is no point in waiting for one."""
        slow = (
            self._request is not None and self._agenda.now - self._started_at >= self._limits.lookup_timeout
        )
        return slow or self._failures > 0

    def output_check(self, tool: Object) -> OutputCheck:
        if tool["name"] not in self._checks:
            self._checks[tool["name"]] = OutputCheck(tool, self._limits, self._agenda.emit)
        return self._checks[tool["name"]]

    def confirm(self) -> bool:
        """Make reads wait for a refresh that follows every tool call so far. Say if that is a new reason."""
        self._shown = True
        if self._called_since() or (self._server_stale and self._wanted == self._covered):
            self._wanted += 1
            self._note_calls()
            return True
        return False

    def read(self, who: Hashable, then: Reader, *, refresh: bool = False) -> None:
        """Call `then` when what is already announced has been fetched."""
        self._tracked = True
        # Notices keep a list fresh, but if the server also gives a TTL, the list expires then (SEP-2549).
        trusted = self._session.subscriptions.covers(self.kind.topic) and not self._ttl
        expired = not trusted and self._agenda.now >= self._expires_at
        if refresh or (expired and self._wanted == self._covered):
            self._need()
        if self._wanted == self._covered:
            then(None)
        else:
            self._readers[who] = self._wanted, then
            self.advance()

    def look_up(self, key: str, who: Hashable, then: Reader) -> None:
        """A read that refreshes once on a miss. A refresh that finds nothing holds the next one off."""

        def after_read(error: CallError | None) -> None:
            missed = error is None and self.get(key) is None and self._passes == passes_before
            if missed and self._agenda.now >= self._next_miss_at:
                self.read(who, after_miss, refresh=True)
            else:
                then(error)

        def after_miss(error: CallError | None) -> None:
            if self.get(key) is None:
                self._next_miss_at = self._agenda.now + self._limits.lookup_interval
            then(error)

        passes_before = self._passes
        self.read(who, after_read)

    def forget(self, who: Hashable) -> None:
        self._readers.pop(who, None)

    def _called_since(self) -> bool:
        calls, hintless = self._calls_seen
        return self._outbound.hintless_calls > hintless if self._hinted else self._outbound.tool_calls > calls

    def _note_calls(self) -> None:
        self._calls_seen = self._outbound.tool_calls, self._outbound.hintless_calls

    def _need(self) -> None:
        self._needed = self._wanted = self._wanted + 1
        self.due = True

    # Keeping up.

    def watch(self) -> None:
        self._tracked = self._shown = True
        self.advance()
        self._plan_poll()

    def notice(self) -> None:
        self._need()
        self._changed_while_paging, self._ignored = True, False
        if self._tracked:
            self._debouncer.touch()

    def expect_notice(self) -> None:
        """Mark the list stale ahead of its notice. The next read, or else the notice, refreshes it."""
        self._need()
        self._changed_while_paging = True
        self._guard.reset()

    def invalidate(self) -> None:
        self._need()
        self._changed_while_paging, self._ignored = True, False
        self._guard.reset()
        self.advance()

    def interrupt(self, error: CallError | None) -> None:
        """The server is gone. With no `error` another is about to take its place, and readers wait for it."""
        self._need()
        self._failures, self._ignored = 0, False
        self._debouncer.stop()
        self._later.stop()
        if self._request is not None:
            self._requests.forget(self._request)
            self._requests.link.release(self._request)
            self._request = None
        if error is not None:
            self._tell_readers(self._wanted, error)

    def clear(self) -> None:
        self.items = None
        self._checks.clear()

    def advance(self) -> None:
        """Start a refresh if one is due and can be made. A reader does not wait for debounce or backoff."""
        session = self._session
        if not self._tracked or self._request is not None or self._wanted == self._covered:
            return
        backing_off = (self._failures and self._later.running) or (
            self._guard.holding and self.items is not None
        )
        if not self._readers and (self._debouncer.pending or backing_off):
            return
        # Subscribe first, then list, or a change between the two would be missed.
        if session.outbound.ready and session.subscriptions.settle() and self._request is None:
            self._restarts = 0
            self._started_at = self._agenda.now
            self._start()

    def _start(self) -> None:
        session = self._session
        self._debouncer.stop()
        self._later.stop()
        self._passes += 1
        self._covering, self._changed_while_paging = self._wanted, False
        self._note_calls()
        headers = session.link.exchanges and session.revision.stateless
        paging = Paging(self.kind, self._limits, self._agenda.emit, headers)
        if self._ignored or not (self._declared or self._may_be_undeclared):
            self._publish(paging)
        else:
            self._fetch(paging)

    @property
    def _declared(self) -> bool:
        return self.settings(self._session.capabilities) is not None

    @property
    def _may_be_undeclared(self) -> bool:
        """A server that declares no list at all has most likely forgotten to."""
        guessable = self._shown and self._extension is None
        return guessable and all(self._session.capabilities.get(topic) is None for topic in TOPICS)

    def _fetch(self, paging: Paging) -> None:
        may_be_ignored = self._unsupported_failure(paging) == NO_ANSWER or self._guessing(paging)
        self._request = self._requests.send(
            self.kind.method,
            {} if paging.cursor is None else {"cursor": paging.cursor},
            lambda outcome: self._take(paging, outcome),
            timeout=self._limits.lookup_timeout if may_be_ignored else self._limits.call_timeout,
        )

    def _guessing(self, paging: Paging) -> bool:
        """Nothing shows that the server has this list, so any answer but a list means that it has none."""
        return not self._declared and not self.items and not paging.pages

    def _unsupported_failure(self, paging: Paging) -> FailureKind | None:
        """The failure, besides -32601, that would mean that the server does not have this list.

        Templates have no capability of their own, and many servers with resources know nothing of them.
        """
        doubtful = (self.kind is TEMPLATES or not self._declared) and not self.items and not paging.pages
        return self._session.lifecycle.unknown_method_failure if doubtful else None

    def _take(self, paging: Paging, outcome: Outcome) -> None:
        self._request = None
        may_restart = self._restarts < self._limits.paging_restarts
        means_unsupported = self._unsupported_failure(paging)
        try:
            if not isinstance(outcome, dict):
                raise outcome
            self._check_hints(outcome)
            paging.add(outcome)
        except CallError as error:
            if isinstance(error, RemoteError) and error.code == METHOD_NOT_FOUND and not paging.pages:
                self._publish(paging)
            elif failure_kind(error) == means_unsupported or (
                self._guessing(paging) and isinstance(error, RemoteError | BadResponse | CallTimeout)
            ):
                if isinstance(error, CallTimeout):
                    self._ignored = True
                    self._agenda.emit(Violation("unanswered", f"{error}, so that list counts as empty"))
                self._publish(paging)
            elif isinstance(error, RemoteError) and paging.pages and may_restart:
                self._restart()  # The cursor may have expired (2026-07-28, server/utilities/caching).
            else:
                self._fail(error.with_traceback(None))
            return
        if self._changed_while_paging and may_restart and (paging.cursor is not None or paging.pages > 1):
            self._restart()
        elif paging.cursor is not None:
            self._fetch(paging)
        else:
            self._publish(paging)

    def _check_hints(self, page: Object) -> None:
        if self._session.call_flow.result_type(page) != "complete":
            raise BadResponse(f"the result of {self.kind.method} is not complete")
        if (
            self.items is None
            and self._extension is None
            and self._session.revision.stateless
            and not page.keys() >= {"ttlMs", "cacheScope"}
        ):
            self._agenda.emit(
                Violation("missing-field", f"{self.kind.method} gave no ttlMs or no cacheScope")
            )

    def _restart(self) -> None:
        self._restarts += 1
        self._start()

    def _publish(self, paging: Paging) -> None:
        old, new = self.items or {}, paging.items
        added, removed = [key for key in new if key not in old], [key for key in old if key not in new]
        changed = _changed(old, new)
        if added and not self._declared:
            detail = f"{self.kind.method} has items, and {self.kind.topic} is not declared"
            self._agenda.emit(Violation("undeclared-capability", detail))
        self._guard.refreshed(differs=bool(added or removed or changed))
        if added or removed or changed:
            self._agenda.emit(CatalogChanged(self.kind.name, added, removed, changed, self.items is None))
            self._poll_interval = 0
        for key in (*removed, *changed):
            self._checks.pop(key, None)
        if self.items is None or changed or list(old) != list(new):
            # An unchanged item stays the same object, so that whatever was made of it can be kept.
            self.items = new | {key: old[key] for key in (old.keys() & new.keys()).difference(changed)}
            self.version += 1
        self.scope, self._incomplete = paging.scope, paging.cut
        self._hinted, self._server_stale = paging.hinted, paging.stale
        self._ttl, self.withheld = paging.ttl or 0, False
        self._expires_at = self._agenda.now + self._ttl
        self._covered, self._failures = self._covering, 0
        self.due = self._needed > self._covered
        self._plan_poll()
        self._tell_readers(self._covered, None)
        self.advance()

    def _fail(self, error: CallError) -> None:
        self._later.start(retry_delay(error, self._session.entropy.backoff(self._failures + 1, self._limits)))
        self._failures += 1
        self._agenda.emit(Violation("failed-refresh", f"{self.kind.method} failed: {error}"))
        self._tell_readers(self._covering, error)
        self.advance()

    def _tell_readers(self, covered: int, error: CallError | None) -> None:
        for who, reader in list(self._readers.items()):
            if reader[0] <= covered and self._readers.get(who) is reader:
                del self._readers[who]
                reader[1](error)

    def _plan_poll(self) -> None:
        """With no change stream a watcher polls, less and less often while nothing changes."""
        limits = self._limits
        if self._needs_polling() and not self._later.running and self._wanted == self._covered:
            self._poll_interval = min(max(self._poll_interval * 1.5, limits.poll_floor), limits.poll_ceiling)
            self._later.start(self._session.entropy.jitter(max(self._poll_interval, self._ttl)))

    def _needs_polling(self) -> bool:
        session = self._session
        exists = self._declared or bool(self.items)
        return session.catalog.watched and exists and not session.subscriptions.covers(self.kind.topic)

    def _when_due(self) -> None:
        if self._wanted == self._covered and self._needs_polling():
            self._need()
        self.advance()


def _changed(old: dict[str, Object], new: dict[str, Object]) -> list[str]:
    """Mostly none has, which one comparison of all their JSON shows."""
    kept = [key for key in new if key in old]
    if written_alike([old[key] for key in kept], [new[key] for key in kept]):
        return []
    return [key for key in kept if _differs(old[key], new[key])]


def _differs(old: Object, new: Object) -> bool:
    # To Python, true and 1 are equal; in a schema they are not.
    return old != new or (not written_alike(old, new) and canonical(old) != canonical(new))
