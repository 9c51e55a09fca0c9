"""The one place where a client finds out which era a server speaks, and agrees on a revision.

A modern server is stateless, and a legacy one needs the `initialize` handshake (2026-07-28,
basic/versioning). Any answer to the probe that is not modern, or none in time, means a legacy server
(2026-07-28, basic/transports/stdio).

Some refusals leave the era in doubt, such as a 401 or a 500: a gateway in front of a legacy server gives them
to any method that it does not know, but they may also pass. Then `initialize` is tried once, and what comes
of it is not remembered.
"""

import enum
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from ..actions import Violation
from ..errors import (
    HEADER_MISMATCH,
    MISSING_CAPABILITY,
    UNSUPPORTED_VERSION,
    BadResponse,
    CallError,
    CallTimeout,
    HttpError,
    RemoteError,
    Unsupported,
)
from ..limits import Limits
from ..machine.agenda import Timer
from ..machine.requests import Outcome, Request, Requests
from ..protocol.eras import Peer
from ..protocol.meta import SERVER_INFO
from ..revisions import Revision, newest
from ..text import excerpt
from ..wire.codec import Object, member
from .call import Call
from .capabilities import Declaration

MODERN_ERRORS = (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION)

FailureKind: TypeAlias = tuple[type[CallError], int | None]
"""How a request failed: the type of the error, and its JSON-RPC code or HTTP status."""

NO_ANSWER: FailureKind = (CallTimeout, None)

_PASSING = (407, 408, 429, 502, 503, 504)
"""Statuses that are about the moment, and so are no sign of how a server treats a method."""
_DRAFT, _DRAFT_BECAME = "2024-10-07", "2024-11-05"


class State(enum.Enum):
    """Which of the two requests are open, and whether the other can still be tried."""

    NEW = "new"
    PROBING = "probing"
    PROBING_AND_INITIALIZING = "probing and initializing"
    INITIALIZING = "initializing"
    INITIALIZING_UNPROBED = "initializing unprobed"
    PROBING_AFTER_REFUSAL = "probing after refusal"
    ENDED = "ended"


_ENDINGS = dict.fromkeys(("agree", "fail", "stop"), State.ENDED)

STATES: dict[State, dict[str, State]] = {
    State.NEW: {"probe": State.PROBING, "skip the probe": State.INITIALIZING_UNPROBED},
    State.PROBING: {
        "probe again": State.PROBING,
        "legacy server": State.INITIALIZING,
        "probe refused": State.INITIALIZING_UNPROBED,
        "probe timed out": State.PROBING_AND_INITIALIZING,
        **_ENDINGS,
    },
    State.PROBING_AND_INITIALIZING: {
        "probe answered": State.INITIALIZING,
        "handshake refused": State.PROBING_AFTER_REFUSAL,
        **_ENDINGS,
    },
    State.INITIALIZING: {**_ENDINGS},
    State.INITIALIZING_UNPROBED: {"handshake refused": State.PROBING_AFTER_REFUSAL, **_ENDINGS},
    State.PROBING_AFTER_REFUSAL: {"probe again": State.PROBING_AFTER_REFUSAL, **_ENDINGS},
    State.ENDED: {},
}
"""For each state, the events that can happen in it and the state that each leads to."""


def failure_kind(error: CallError) -> FailureKind:
    if isinstance(error, RemoteError):
        return RemoteError, error.code
    return type(error), error.status if isinstance(error, HttpError) else None


def tells_of_era(status: int) -> bool:
    """Whether an HTTP refusal says something about the server, and not about credentials, load or a proxy."""
    return 400 <= status < 500 and status not in (401, 403, 407, 408, 429)


def discovered(result: Object, revision: Revision) -> Peer:
    return _peer(result, revision, member(result, "_meta", SERVER_INFO) or result.get("serverInfo"))


class Detection:
    """Probes with `server/discover`, and falls back on `initialize`. It reports once, to `on_end`."""

    def __init__(
        self,
        requests: Requests[Call],
        declaration: Declaration,
        limits: Limits,
        on_end: Callable[[Peer | CallError], None],
    ) -> None:
        self.state = State.NEW
        self.probes = 0
        """How many probes have been sent."""
        self.unknown_method_failure: FailureKind | None = None
        """How the probe failed on a legacy server, and so how any method that it does not know will fail."""
        self._doubt: CallError | None = None
        """The refusal of the probe, if it said nothing of the era."""
        self._requests = requests
        self._link = requests.link
        self._declaration = declaration
        self._limits = limits
        self._on_end = on_end
        self._discovered: Peer | None = None
        """The server as a probe found it, kept while the handshake is still open."""
        self._refusal: CallError | None = None
        """Why the handshake failed, while a probe may yet succeed."""
        self._probe: Request[Call] | None = None
        self._handshake: Request[Call] | None = None
        self._probe_timer = Timer(requests.link.agenda, self._probe_timed_out)
        self._deadline = Timer(requests.link.agenda, self._time_out)

    @property
    def may_be_modern(self) -> bool:
        """Whether a server that took the handshake is worth a probe next time, as one that was only slow."""
        return self._doubt is not None or self._discovered is not None

    def start(self, *, skip_probe: bool) -> None:
        self._deadline.start(self._limits.start_timeout)
        modern, legacy = self._modern(), self._legacy()
        if legacy and (skip_probe or modern is None):
            self._send_handshake("skip the probe", legacy)
        elif modern:
            self._send_probe("probe", modern)

    def stop(self) -> None:
        """Give up, without reporting to `on_end`."""
        self._finish("stop")

    def take_error_without_id(self, error: CallError) -> None:
        """Some servers refuse with an error that has no id. It is taken for the older request."""
        if request := self._probe or self._handshake:
            self._requests.end(request, error)

    def _modern(self, among: Any = None) -> Revision | None:
        return newest(self._ours(among), stateless=True)

    def _legacy(self, among: Any = None) -> Revision | None:
        return newest(self._ours(among), stateless=False)

    def _ours(self, among: Any) -> list[Revision]:
        revisions = self._declaration.revisions.values()
        return [revision for revision in revisions if among is None or revision.name in among]

    def _send_probe(self, event: str, revision: Revision) -> None:
        self._move(event)
        self.probes += 1
        params = {"_meta": self._declaration.meta(revision)}
        on_end = functools.partial(self._probe_ended, revision)
        self._probe = self._requests.send("server/discover", params, on_end)
        if self._legacy() and not self._known_modern():
            self._probe_timer.start(self._limits.probe_timeout)

    def _probe_timed_out(self) -> None:
        """The probe stays open beside the handshake, since the server or the network may only be slow."""
        if (due := self._link.held_until(self._probe) + self._limits.probe_timeout) > self._link.agenda.now:
            self._probe_timer.start_at(due)
        else:
            self.unknown_method_failure = NO_ANSWER
            self._fall_back("probe timed out")

    def _probe_ended(self, revision: Revision, outcome: Outcome) -> None:
        self._probe = None
        self._probe_timer.stop()
        versions = outcome.get("supportedVersions") if isinstance(outcome, dict) else _supported(outcome)
        if isinstance(outcome, dict) and type(versions) is list and revision.name in versions:
            self._discovered = discovered(outcome, revision)
        if type(versions) is list or (isinstance(outcome, HttpError) and outcome.status in _PASSING):
            self.unknown_method_failure = None
        else:
            self.unknown_method_failure = (
                (BadResponse, None) if isinstance(outcome, dict) else failure_kind(outcome)
            )
        if self.state is State.PROBING_AND_INITIALIZING:
            if isinstance(outcome, dict | RemoteError) or _from_legacy_server(outcome):
                self._move("probe answered")
            elif isinstance(outcome, HttpError) and outcome.status not in _PASSING:
                self._doubt = outcome
                self._move("probe answered")
            else:
                self._end(outcome)  # The probe was slow because the network was failing.
        elif self._discovered is not None:
            self._end(self._discovered)
        elif type(versions) is list:
            self._choose(versions, final=bool(versions) and not isinstance(outcome, dict))
        elif isinstance(outcome, dict) or _from_legacy_server(outcome):
            self._fall_back("legacy server")
        elif _leaves_doubt(outcome):
            self._try_handshake(outcome)
        else:
            self._end(outcome)

    def _try_handshake(self, refusal: CallError) -> None:
        if (legacy := self._legacy()) and self.state is State.PROBING:
            self._doubt = refusal
            self._send_handshake("probe refused", legacy)
        else:
            self._end(refusal)

    def _choose(self, versions: list[Any], *, final: bool) -> None:
        """The server named its revisions. Prefer a modern one, but probe no more than twice.

        Unless the list is `final`, it may leave out the revisions of the handshake era.
        """
        if (modern := self._modern(versions)) and self.probes < 2:
            self._send_probe("probe again", modern)
        elif (legacy := self._legacy(versions)) and self.state is State.PROBING:
            self._send_handshake("legacy server", legacy)
        elif final:
            self._end(self._no_revision(versions))
        else:
            self._try_handshake(self._no_revision(versions))

    def _fall_back(self, event: str) -> None:
        if (legacy := self._legacy()) and self.state is State.PROBING:
            self._send_handshake(event, legacy)
        else:
            ours = " or ".join(self._declaration.revisions)
            self._end(self._refusal or Unsupported(f"the server does not speak {ours}"))

    def _known_modern(self) -> bool:
        return self._refusal is not None and bool(_supported(self._refusal))

    def _send_handshake(self, event: str, revision: Revision) -> None:
        self._move(event)
        params = self._declaration.handshake(revision)
        self._handshake = self._requests.send("initialize", params, self._handshake_ended)

    def _handshake_ended(self, outcome: Outcome) -> None:
        self._handshake = None
        # A handshake binds a whole pipe to its era, but over HTTP only the requests that name its session
        # (2026-07-28, basic/versioning). So over HTTP a late answer to the probe can still be used.
        if self._discovered is not None and (self._link.exchanges or not isinstance(outcome, dict)):
            self._end(self._discovered)
        elif isinstance(outcome, dict):
            version = outcome.get("protocolVersion")
            revision = self._legacy([_DRAFT_BECAME if version == _DRAFT else version])
            if revision and version == _DRAFT:
                self._report(
                    "draft-revision", f"the server names {_DRAFT}, which was read as {_DRAFT_BECAME}"
                )
            if revision and self._doubt is not None:
                self._report("refused-probe", f"initialize was taken, but server/discover got {self._doubt}")
            self._end(
                _peer(outcome, revision, outcome.get("serverInfo"))
                if revision
                else self._no_revision([version])
            )
        elif self.state is State.PROBING_AND_INITIALIZING and isinstance(outcome, RemoteError):
            # It may be a slow modern server, whose answer to the probe is still to come.
            self._move("handshake refused")
            self._refusal = outcome
            if not self._known_modern():
                self._probe_timer.start(self._limits.probe_timeout)
        elif (
            self.state is State.INITIALIZING_UNPROBED
            and (modern := self._modern())
            and (isinstance(outcome, RemoteError) or _from_legacy_server(outcome))
        ):
            self._refusal = outcome
            self._send_probe("handshake refused", modern)  # The server may have been upgraded.
        else:
            self._end(outcome)

    def _report(self, rule: str, detail: str) -> None:
        self._link.agenda.emit(Violation(rule, detail))

    def _no_revision(self, theirs: list[Any]) -> CallError:
        ours = ", ".join(self._declaration.revisions)
        return Unsupported(f"no revision in common: the server offers {excerpt(theirs)}, and we offer {ours}")

    def _time_out(self) -> None:
        seconds = self._limits.start_timeout
        if (due := self._link.held_until(None) + seconds) > self._link.agenda.now:
            self._deadline.start_at(due)
            return
        self._end(CallTimeout(f"the server did not answer within the limit start_timeout, {seconds:g} s"))

    def _end(self, outcome: Peer | CallError) -> None:
        self._finish("fail" if isinstance(outcome, CallError) else "agree")
        self._on_end(outcome)

    def _finish(self, event: str) -> None:
        self._move(event)
        self._probe_timer.stop()
        self._deadline.stop()
        for request in (self._probe, self._handshake):
            if request is not None:
                self._requests.cancel(request, "")

    def _move(self, event: str) -> None:
        self.state = STATES[self.state][event]


def _supported(error: CallError) -> Any:
    if isinstance(error, RemoteError) and error.code == UNSUPPORTED_VERSION:
        return member(error.data, "supported")
    return None


def _from_legacy_server(error: CallError) -> bool:
    if isinstance(error, RemoteError):
        return error.code not in MODERN_ERRORS
    if isinstance(error, HttpError):  # Success with no answer is how some servers ignore a method.
        return error.status < 300 or tells_of_era(error.status)
    return isinstance(error, BadResponse)


def _leaves_doubt(error: CallError) -> bool:
    """Whether the server may have refused the probe alone.

    One that says when to come back is obeyed, and a 503 is about the whole server (RFC 9110, section 15.6.4).
    """
    if isinstance(error, HttpError):
        return error.status >= 400 and error.status != 503 and error.retry_after is None
    return isinstance(error, RemoteError)


def _peer(result: Object, revision: Revision, info: Any) -> Peer:
    capabilities, instructions = result.get("capabilities"), result.get("instructions")
    return Peer(
        revision,
        capabilities if type(capabilities) is dict else {},
        info if type(info) is dict else None,
        instructions=instructions if type(instructions) is str else None,
    )
