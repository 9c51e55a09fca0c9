"""A client session that also reports what an ordinary one lets pass, so that no host pays for the checks."""

from collections.abc import Callable
from typing import Any

from ..actions import Action, Violation
from ..client.call import Call
from ..client.session import ClientSession
from ..errors import METHOD_NOT_FOUND, RemoteError
from ..machine.requests import Request, own_number
from ..protocol.lists import KIND_OF_METHOD, TEMPLATES, TOPIC_OF_NOTICE, TOPICS
from ..text import excerpt
from ..wire.codec import Object, encode, member
from ..wire.envelope import Id, IncomingRequest, IncomingResponse, Malformed, parse

_ABOUT_A_PART = ("malformed-item", "duplicate-item")
_STORM = 1.0


def quote(value: Any) -> str:
    """The start of a JSON value, as JSON."""
    return excerpt(encode(value), 300)


class StrictSession(ClientSession):
    """Notes what the checks need. `on_input` is called after each input, even one that gives no action."""

    def __init__(self, info: Object, on_input: Callable[[], None], **settings: Any) -> None:
        super().__init__(info, **settings)
        self.greeting: Object = {}
        self.claimed: list[Any] = []
        """The revisions that the server says that it speaks."""
        self.notices = dict.fromkeys(TOPICS, 0)
        self.bursts = dict.fromkeys(TOPICS, 0)
        """The most notices that came within a second of a first one."""
        self.streamed = False
        """A message has come outside the exchange of any request."""
        self.stream_trouble = ""
        self.listen_answer = ""
        self.echoes: dict[Id | None, bool] = {}
        """The ids of requests that were sent directly on the binding, and whether each was answered."""
        self.strays = 0
        """How many responses had an id that no request had."""
        self._burst = dict.fromkeys(TOPICS, (float("-inf"), 0))
        self._on_input = on_input
        self._message: Any = None
        self._emit, self.agenda.emit = self.agenda.emit, self._with_evidence

    def receive(self, message: Any, *, now: float, via: Request[Call] | None = None) -> None:
        self.agenda.now, self._message = now, message
        self.streamed |= via is None and not self.echoes
        parsed = parse(message)
        if isinstance(parsed, IncomingResponse):
            self._check_reply(message, parsed, via)
        elif isinstance(parsed, IncomingRequest) and parsed.method in TOPIC_OF_NOTICE:
            self._count(TOPIC_OF_NOTICE[parsed.method])
        elif (
            isinstance(parsed, IncomingRequest)
            and parsed.method == "notifications/subscriptions/acknowledged"
        ):
            self.listen_answer = quote(message)
        if isinstance(parsed, IncomingResponse) and parsed.id in self.echoes:
            self.echoes[parsed.id] = True
        else:
            super().receive(message, now=now, via=via)
        self._message = None
        self._on_input()

    def request_failed(self, request: Request[Call], error: Any, *, now: float) -> None:
        self.agenda.now = now
        self._check_outcome(request, error)
        super().request_failed(request, error, now=now)
        self._on_input()

    def stream_changed(self, is_open: bool, reason: str = "", *, now: float) -> None:
        self.stream_trouble = reason
        super().stream_changed(is_open, reason, now=now)
        self._on_input()

    def forget_notices(self) -> None:
        self.notices, self.bursts = dict.fromkeys(TOPICS, 0), dict.fromkeys(TOPICS, 0)
        self._burst = dict.fromkeys(TOPICS, (float("-inf"), 0))

    def _count(self, topic: str) -> None:
        since, count = self._burst[topic]
        if self.agenda.now - since > _STORM:
            since, count = self.agenda.now, 0
        self._burst[topic] = since, count + 1
        self.notices[topic] += 1
        self.bursts[topic] = max(self.bursts[topic], count + 1)

    def _check_reply(self, message: Object, reply: IncomingResponse, via: Request[Call] | None) -> None:
        if message.get("jsonrpc") != "2.0":
            self._report("malformed-message", 'a response lacks "jsonrpc": "2.0"')
        if "result" in message and "error" in message:
            self._report("malformed-message", "a response has both a result and an error")
        error = message.get("error")
        if type(error) is dict and (type(error.get("code")), type(error.get("message"))) != (int, str):
            self._report("malformed-message", "an error needs an integer code and a message")
        if request := next((each for each in self.requests if each.id == own_number(reply.id)), via):
            self._check_outcome(request, reply.outcome)

    def _check_outcome(self, request: Request[Call], outcome: object) -> None:
        kind = KIND_OF_METHOD.get(request.method)
        not_found = isinstance(outcome, RemoteError) and outcome.code == METHOD_NOT_FOUND
        if request.method == "subscriptions/listen" and not isinstance(outcome, dict):
            self.listen_answer = str(outcome)
        elif request.method in ("initialize", "server/discover") and isinstance(outcome, dict):
            self.greeting = outcome
            if type(versions := outcome.get("supportedVersions")) is list:
                self.claimed = versions
            info = [member(outcome, "serverInfo", name) for name in ("name", "version")]
            whole = type(outcome.get("capabilities")) is dict and all(type(part) is str for part in info)
            if request.method == "initialize" and not whole:
                self._report("bad-greeting", "the result of initialize is incomplete")
        elif kind and not_found and self.capabilities.get(kind.topic) is not None:
            rule = "no-templates" if kind is TEMPLATES else "dead-capability"
            self._report(rule, f"{kind.topic} is declared, and {kind.method} is not found", str(outcome))

    def _report(self, rule: str, detail: str, evidence: str = "") -> None:
        self.agenda.emit(Violation(rule, detail, evidence))

    def _with_evidence(self, action: Action) -> None:
        if isinstance(action, Violation):
            self.strays += action.rule == "unknown-id"
            if not isinstance(self._message, Malformed | None) and action.rule not in _ABOUT_A_PART:
                action.evidence = quote(self._message)
        self._emit(action)
