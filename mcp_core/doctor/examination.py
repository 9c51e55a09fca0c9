"""The order of an examination: a series of sessions, one at a time, since a server may allow no more."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from ..bindings.http_client.choice import binding_for_url
from ..bindings.http_client.client import HttpClient
from ..bindings.http_client.pool import Pool
from ..bindings.http_client.websocket import WebSocketClient
from ..bindings.pipe_client import ClientBinding
from ..bindings.urls import Url
from ..errors import CallError, CallTimeout, ConnectionLost, HttpError, LoginRequired
from ..limits import Limits
from ..revisions import Revision, select
from ..wire.codec import Object
from . import access, lists, methods, web
from .report import Report
from .strict import quote
from .visit import Script, Visit

_Network: TypeAlias = HttpClient | WebSocketClient

_PROBE = 3.0
_LONGEST_CALL = 10


class _Plan(NamedTuple):
    """One visit. With a `url`, it goes there with no credentials, and not by the driver's binding."""

    revisions: list[str]
    script: Callable[[Visit], Script[None]]
    url: Url | None = None


class Examination:
    """The examination of one server.

    While it is `pending`, make a binding for the server, and drive its `visit` until `Closed`. `timeout` is
    the longest wait for an answer. The newest revision of each era is examined in full, and the others only
    as far as the handshake. `wait` and `call` apply to the first session.
    """

    def __init__(
        self,
        *,
        timeout: float,
        revisions: Iterable[str] | None = None,
        wait: float = 0,
        call: tuple[str, Object] | None = None,
        proxies: Mapping[str, str] | None = None,
    ) -> None:
        self.report = Report()
        self.limits = Limits(
            call_timeout=timeout,
            call_max_duration=_LONGEST_CALL * timeout + 2,
            start_timeout=timeout,
            probe_timeout=min(_PROBE, timeout / 2),
            exit_timeout=0.5,
        )
        self._revisions = select(revisions)
        self._wait, self._call, self._proxies = wait, call, proxies
        self._examined: list[Revision] = []
        self._claimed: list[object] = []
        self._protected = False
        self._other_transports: list[Url] = []
        self._plans = self._plan()
        self._next: _Plan | None = None

    @property
    def pending(self) -> bool:
        self._next = self._next or next(self._plans, None)
        return self._next is not None

    def visit(self, binding: ClientBinding, *, seed: bytes, now: float) -> Visit:
        assert self.pending and self._next is not None
        (revisions, script, url), self._next = self._next, None
        if url is not None:
            binding = binding_for_url(url.absolute, proxies=self._proxies, limits=self.limits)
        visit = Visit(self.report, binding, revisions, self.limits, seed)
        if isinstance(binding, _Network):
            self.report.secrets.add_request(binding.url, binding.headers)
            visit.on_credentials = lambda: self._note_secrets(binding)
        visit.start(script(visit), now=now)
        return visit

    def _plan(self) -> Iterator[_Plan]:
        report = self.report
        yield _Plan(list(self._revisions), self._first)
        for url in self._other_transports:
            yield _Plan(list(self._revisions), functools.partial(access.check_transport, url=url), url)
        if not self._examined:
            return
        best = self._examined[0]
        for name, revision in self._revisions.items():
            # A server that is slow to start answers the probe only once we have fallen back.
            if revision.stateless and not best.stateless and name not in self._claimed:
                report.revisions[name] = False  # The first session offered it.
            elif revision is not best:
                yield _Plan([name], self._other)
        report.revisions = {name: report.revisions[name] for name in self._revisions}
        said = {True: "speaks", False: "not", None: "unknown:"}
        groups = {word: [n for n, got in report.revisions.items() if got is v] for v, word in said.items()}
        report.passed(
            "revisions", "; ".join(f"{w} {', '.join(names)}" for w, names in groups.items() if names)
        )
        if report.transport != "stdio":
            for check in ("sessions", "streams", "buffering"):
                report.unknown(check, "there is no such thing in this transport and revision")
            yield _Plan([best.name], self._foreign)

    def _first(self, visit: Visit) -> Script[None]:
        report, session, binding = self.report, visit.session, visit.binding
        started = visit.now
        error = yield from visit.connect()
        if isinstance(binding, _Network):
            report.transport = "Streamable HTTP" if isinstance(binding, HttpClient) else "WebSocket"
            if isinstance(binding, HttpClient) and binding.legacy is not None:
                report.transport = "HTTP+SSE"
        if error is None:
            report.server = visit.server_name
            report.revisions[session.revision.name] = True
            report.passed("connection", f"ready in {(visit.now - started) * 1000:.0f} ms")
            self._claimed = session.claimed
            yield from self._examine(visit)
        if isinstance(binding, _Network) and not isinstance(error, CallTimeout):
            pool = Pool(visit.agenda, self.limits, self._proxies)
            self._protected = yield from access.check_challenge(visit, pool, binding.url, let_in=not error)
            if self._protected:
                self._other_transports = access.other_transports(binding.url)
            if isinstance(error, HttpError) and error.status in (400, 404, 405):
                yield from access.check_legacy_stream(visit, pool, binding.url, binding.headers)
            pool.close()
        if error is not None:
            self._explain(visit, error)

    def _explain(self, visit: Visit, error: CallError) -> None:
        binding = visit.binding
        anonymous = isinstance(binding, _Network) and binding.headers.keys() <= {"user-agent"}
        if isinstance(error, LoginRequired) or (self._protected and anonymous):
            visit.violate("login-needed", "nothing behind the challenge was examined", str(error))
        else:
            visit.violate("unreachable", "no session could be opened", " ".join(str(error).split()))

    def _other(self, visit: Visit) -> Script[None]:
        [(name, revision)] = visit.session.declaration.revisions.items()
        error = yield from visit.connect()
        unclear = isinstance(error, CallTimeout | ConnectionLost) or (
            isinstance(error, HttpError) and (error.status >= 500 or error.status in (401, 403, 429))
        )
        self.report.revisions[name] = None if unclear else error is None
        if error is None and all(done.stateless != revision.stateless for done in self._examined):
            yield from self._examine(visit)
        elif error is not None and not unclear and name in self._claimed:
            evidence = f"supportedVersions {quote(self._claimed)}; then {error}"
            visit.violate("false-revision", f"{name} is listed, and refused", evidence)

    def _foreign(self, visit: Visit) -> Script[None]:
        assert isinstance(visit.binding, _Network)
        visit.binding.headers["origin"] = access.FOREIGN_ORIGIN
        yield from access.check_origin(visit, visit.binding.url, protected=self._protected)

    def _examine(self, visit: Visit) -> Script[None]:
        report, session, binding = self.report, visit.session, visit.binding
        first = not self._examined
        self._examined.append(session.revision)
        yield self.limits.ack_timeout + 1, lambda: visit.lost or session.subscriptions.settle()
        found = yield from lists.check_lists(visit)
        if first and (self._wait or self._call) and not visit.lost:
            yield from lists.watch(visit, found, self._call_tool(visit), self._wait)
        report.unknown("notices", "not watched; pass --wait SECONDS, and change something")
        report.unknown("call", "no tool was called; name one with --call")
        if visit.lost:
            return
        methods.check_listen(visit)
        if isinstance(binding, HttpClient):
            web.check_streams(visit, binding)
        yield from methods.check_capabilities(visit, found)
        if not visit.lost:
            yield from methods.check_ids(visit)
        if isinstance(binding, HttpClient) and not visit.lost:
            yield from web.check_sessions(visit, binding)
        report.passed("messages", "nothing but well-formed JSON-RPC")

    def _call_tool(self, visit: Visit) -> Script[None]:
        if self._call is not None:
            yield from methods.call_tool(visit, *self._call)

    def _note_secrets(self, binding: _Network) -> None:
        if isinstance(binding, HttpClient) and binding.session_id is not None:
            self.report.secrets.add(binding.session_id)
        for secret in binding.secrets:
            self.report.secrets.add(secret)
