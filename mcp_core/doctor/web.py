"""The checks of Streamable HTTP: its streams and its sessions."""

import re

import attrs

from ..bindings.headers import PROTOCOL_VERSION, SESSION_ID
from ..bindings.http_client.client import HttpClient
from ..bindings.http_client.fetch import Ending, HttpRequest, HttpResponse, Transfer, Transport
from ..bindings.http_client.get_streams import NOT_OPENED
from ..errors import CallError, CallTimeout
from ..protocol.lists import TOPICS
from ..wire.codec import member
from .methods import harmless
from .strict import quote
from .visit import Script, Visit

_NO_SUCH_REVISION = "1999-01-01"


def probe(
    visit: Visit, via: HttpClient | Transport, request: HttpRequest
) -> Script[HttpResponse | CallError]:
    """Make one HTTP request: with the token if `via` is the binding. Of a stream, only the head is read."""
    endings: list[HttpResponse | CallError] = []

    def ended(ending: Ending) -> None:
        if ending is not None:
            endings.append(ending)
        visit.poke()

    def opened(head: HttpResponse) -> None:
        if transfer.events is not None:
            ended(head)

    if isinstance(via, HttpClient):
        transfer = via.transfer(request, ended, lambda event: None, opened)
    else:
        transfer = Transfer(via, visit.limits, request, ended, lambda event: None, opened)
    yield visit.limits.probe_timeout, lambda: endings
    transfer.cancel()
    return endings[0] if endings else CallTimeout(f"no answer within {visit.limits.probe_timeout:g} s")


def describe(what: str, answer: HttpResponse | CallError) -> str:
    return f"{what} -> {answer.as_error() if isinstance(answer, HttpResponse) else answer}"


def check_streams(visit: Visit, client: HttpClient) -> None:
    """Check that notices can arrive, by a listen or by the GET stream.

    A server with no GET stream answers 405 (2025-11-25, basic/transports).
    """
    session, report, waited = visit.session, visit.report, f"{visit.limits.probe_timeout:g} s"
    wanted = [topic for topic in TOPICS if member(session.capabilities, topic, "listChanged")]
    if client.legacy is not None:
        report.passed("streams", "the event stream named its endpoint")
        report.passed("buffering", "responses came on the open stream")
    elif session.revision.stateless:
        if any(map(session.subscriptions.covers, wanted)):
            report.passed("streams", "a listen stayed open")
            report.passed("buffering", "the listen's first event came while it was open")
        elif wanted and not session.listen_answer:
            evidence = f"POST subscriptions/listen -> no event within {waited}"
            visit.violate("buffered-stream", "the listen's acknowledgement did not arrive", evidence)
    elif client.listening:
        report.passed("streams", "the GET stream stayed open")
        if session.streamed:
            report.passed("buffering", "an event came on the open GET stream")
        report.unknown("buffering", "the stream's head came, but no event; change something during --wait")
    elif session.stream_trouble == NOT_OPENED:
        visit.violate("buffered-stream", "the GET stream did not begin", f"GET -> no head within {waited}")
    elif session.stream_trouble.startswith("HTTP 405"):
        if wanted:
            detail = f"listChanged is declared for {', '.join(wanted)}, and there is no GET stream"
            visit.violate("no-stream", detail, f"GET -> {session.stream_trouble}")
        report.passed("streams", "it has no GET stream, and says so with 405")
    elif session.stream_trouble and not report.has("stream-lost"):
        visit.violate("bad-stream", "the GET stream could not be opened", f"GET -> {session.stream_trouble}")
    for check in ("streams", "buffering"):
        report.unknown(check, "no stream was open")


def check_sessions(visit: Visit, client: HttpClient) -> Script[None]:
    """Check the version header and the rules for session ids (2025-11-25, basic/transports).

    This ends the session, so it must be the last check.
    """
    report, session_id = visit.report, client.session_id
    if client.legacy is not None:
        report.unknown("sessions", "in this transport a session is its stream")
        return
    request = client.request_for(harmless(visit, "doctor-2"))

    def send(method: str, changed: dict[str, str | None]) -> Script[HttpResponse | CallError]:
        headers = {name: value for name, value in {**request.headers, **changed}.items() if value is not None}
        body = request.body if method == "POST" else b""
        return probe(visit, client, attrs.evolve(request, method=method, headers=headers, body=body))

    if visit.session.revision.version_header:
        answer = yield from send("POST", {PROTOCOL_VERSION: _NO_SUCH_REVISION})
        if _status(answer) == 200:
            evidence = describe(f"POST with MCP-Protocol-Version: {_NO_SUCH_REVISION}", answer)
            visit.violate("unchecked-header", "a request with a false version was served", evidence)
    if session_id is None:
        if not visit.session.revision.stateless:
            report.unknown("sessions", "it gives out no session id")
        return
    if not re.fullmatch("[!-~]+", session_id):
        odd = sorted(set(re.findall("[^!-~]", session_id)))
        visit.violate("bad-session-id", "the session id is not visible ASCII", f"it contains {quote(odd)}")
    answer = yield from send("POST", {SESSION_ID: None})
    if _status(answer) not in (400, None):
        evidence = describe("POST with no Mcp-Session-Id", answer)
        visit.violate("session-status", "a request outside any session did not get 400", evidence)
    visit.on_credentials()
    client.disconnect()  # Or it would take the end of its stream for a loss, and start a new session.
    ended = yield from send("DELETE", {})
    if not 200 <= (_status(ended) or 0) < 300:
        report.unknown("sessions", describe("the session could not be ended: DELETE", ended))
        return
    answer = yield from send("POST", {})
    evidence = f"DELETE -> HTTP {_status(ended)}; " + describe("POST with the same Mcp-Session-Id", answer)
    if _status(answer) == 200:
        visit.violate("undying-session", "a session still works after its end", evidence)
    elif _status(answer) == 404:
        report.passed("sessions", "DELETE ends a session, and its id then gets 404")
    elif _status(answer) is None:
        report.unknown("sessions", evidence)
    else:
        visit.violate("session-status", "the id of an ended session did not get 404", evidence)


def _status(answer: HttpResponse | CallError) -> int | None:
    return answer.status if isinstance(answer, HttpResponse) else None
