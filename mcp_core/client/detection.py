"""The one place where a client finds out which era a server speaks, and agrees on a revision."""

from collections.abc import Callable
from typing import Any, TypeAlias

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
from .capabilities import Offer

MODERN_ERRORS = (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION)

Manner: TypeAlias = tuple[type[CallError], int | None]
"""How a request went unserved: the kind of failure, and its code or status."""

SILENCE: Manner = (CallTimeout, None)


def manner_of(error: CallError) -> Manner:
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
        self, requests: Requests, offer: Offer, limits: Limits, on_end: Callable[[Peer | CallError], None]
    ) -> None:
        self.probed = False
        self.unknown_method_failure: Manner | None = None
        """How an old server treated the probe, and so how it treats a method that it does not know."""
        self._requests = requests
        self._offer = offer
        self._limits = limits
        self._on_end = on_end
        self._shook = False
        self._probes = 0
        self._late: Peer | None = None
        """What a probe said after we had stopped waiting for it."""
        self._refusal: CallError | None = None
        """Why the handshake failed, while a probe may yet succeed."""
        self._probe: Request | None = None
        self._handshake: Request | None = None
        self._patience = Timer(requests.link.agenda, self._lose_patience)
        self._deadline = Timer(requests.link.agenda, self._time_out)

    def start(self, *, skip_probe: bool) -> None:
        self._deadline.start(self._limits.start_timeout)
        modern = newest(self._offer.revisions.values(), stateless=True)
        if modern is None or (skip_probe and self._old()):
            self._fall_back()
        else:
            self._send_probe(modern)

    def stop(self) -> None:
        self._patience.stop()
        self._deadline.stop()
        for request in (self._probe, self._handshake):
            if request is not None:
                self._requests.cancel(request, "")

    def take_anonymous(self, error: CallError) -> None:
        """Some servers refuse with an error that has no id. It is taken for the older request."""
        if request := self._probe or self._handshake:
            self._requests.end(request, error)

    def _old(self, among: Any = None) -> Revision | None:
        offered = self._offer.revisions.values()
        return newest((known for known in offered if among is None or known.name in among), stateless=False)

    def _send_probe(self, revision: Revision) -> None:
        self.probed = True
        self._probes += 1
        params = {"_meta": self._offer.meta(revision)}
        self._probe = self._requests.send("server/discover", params, lambda got: self._probed(revision, got))
        if self._old() and not self._known_modern():
            self._patience.start(self._limits.probe_timeout)

    def _lose_patience(self) -> None:
        """The probe stays open beside the handshake, since the server or the network may only be slow."""
        link = self._requests.link
        if (due := link.held_until(self._probe) + self._limits.probe_timeout) > link.agenda.now:
            self._patience.start_at(due)
        else:
            self.unknown_method_failure = SILENCE
            self._fall_back()

    def _probed(self, revision: Revision, outcome: Outcome) -> None:
        self._probe = None
        self._patience.stop()
        versions = outcome.get("supportedVersions") if isinstance(outcome, dict) else _supported(outcome)
        if isinstance(outcome, dict) and type(versions) is list and revision.name in versions:
            self._late = discovered(outcome, revision)
        if type(versions) is list:
            self.unknown_method_failure = None
        else:
            self.unknown_method_failure = (
                (BadResponse, None) if isinstance(outcome, dict) else manner_of(outcome)
            )
        if self._handshake is not None:
            if not isinstance(outcome, dict | RemoteError) and not _from_old_server(outcome):
                self._end(outcome)  # It was the network that kept silent, and not the server.
            return
        if self._late is not None:
            self._end(self._late)
        elif type(versions) is list:
            self._choose(versions)
        elif isinstance(outcome, dict) or _from_old_server(outcome):
            self._fall_back()
        else:
            self._end(outcome)

    def _choose(self, versions: list[Any]) -> None:
        """The server named its revisions. The handshake is used only if an old one is all that we share."""
        shared = [known for known in self._offer.revisions.values() if known.name in versions]
        if (modern := newest(shared, stateless=True)) and self._probes < 2:
            self._send_probe(modern)
        elif (old := self._old(versions)) and not self._shook:
            self._shake_hands(old)
        else:
            self._end(self._no_revision(versions))

    def _fall_back(self) -> None:
        if (old := self._old()) and not self._shook:
            self._shake_hands(old)
        else:
            ours = " or ".join(self._offer.revisions)
            self._end(self._refusal or Unsupported(f"the server does not speak {ours}"))

    def _known_modern(self) -> bool:
        return self._refusal is not None and bool(_supported(self._refusal))

    def _shake_hands(self, revision: Revision) -> None:
        self._shook = True
        self._handshake = self._requests.send("initialize", self._offer.handshake(revision), self._shaken)

    def _shaken(self, outcome: Outcome) -> None:
        self._handshake = None
        modern = newest(self._offer.revisions.values(), stateless=True)
        # A handshake binds a pipe to its era, but over HTTP it binds only the requests that name its session.
        if self._late is not None and (self._requests.link.exchanges or not isinstance(outcome, dict)):
            self._end(self._late)
        elif isinstance(outcome, dict):
            version = outcome.get("protocolVersion")
            revision = self._old([version])
            self._end(
                _peer(outcome, revision, outcome.get("serverInfo"))
                if revision
                else self._no_revision([version])
            )
        elif self._probe is not None and isinstance(outcome, RemoteError):
            # It may be a slow server of the new era, whose answer to the probe is still to come.
            self._refusal = outcome
            if not self._known_modern():
                self._patience.start(self._limits.probe_timeout)
        elif modern and not self.probed and (isinstance(outcome, RemoteError) or _from_old_server(outcome)):
            self._refusal = outcome
            self._send_probe(modern)  # The remembered era no longer holds.
        else:
            self._end(outcome)

    def _no_revision(self, theirs: list[Any]) -> CallError:
        ours = ", ".join(self._offer.revisions)
        return Unsupported(f"no revision in common: the server offers {excerpt(theirs)}, and we offer {ours}")

    def _time_out(self) -> None:
        seconds, link = self._limits.start_timeout, self._requests.link
        if (due := link.held_until(None) + seconds) > link.agenda.now:
            self._deadline.start_at(due)
            return
        self._end(CallTimeout(f"the server did not answer within the limit start_timeout, {seconds:g} s"))

    def _end(self, outcome: Peer | CallError) -> None:
        self.stop()
        self._on_end(outcome)


def _supported(error: CallError) -> Any:
    if isinstance(error, RemoteError) and error.code == UNSUPPORTED_VERSION:
        return member(error.data, "supported")
    return None


def _from_old_server(error: CallError) -> bool:
    if isinstance(error, RemoteError):
        return error.code not in MODERN_ERRORS
    if isinstance(error, HttpError):  # Success with no answer is how some servers ignore a method.
        return error.status < 300 or tells_of_era(error.status)
    return isinstance(error, BadResponse)


def _peer(result: Object, revision: Revision, info: Any) -> Peer:
    capabilities, instructions = result.get("capabilities"), result.get("instructions")
    return Peer(
        revision,
        capabilities if type(capabilities) is dict else {},
        info if type(info) is dict else None,
        instructions=instructions if type(instructions) is str else None,
    )
