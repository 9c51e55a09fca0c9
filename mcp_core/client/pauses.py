"""A tool call that stops at its questions, and goes on later.

In the stateless era nothing is open while a question waits: a round's state is the client's to bring back
(2026-07-28, basic/patterns/mrtr), and a task has an id (SEP-2663). So the call ends, and its record lets any
client finish it. In the handshake era the question is a request that must be answered on its own connection.
There the call is held open, and the record only names it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

from ..actions import Asked
from ..errors import CallError, Misuse, Unsupported
from ..protocol.inputs import METHODS
from ..text import excerpt
from ..wire.codec import DecodeError, Object, decode, encode, member
from .call import Call
from .call_flow import CallFlow
from .capabilities import Negotiated
from .outbound import Outbound, Step
from .questions import Questions

VERSION = 1
_REQUIRED = {"params": dict, "questions": dict}
_OPTIONAL = {
    "server": str,
    "inputResponses": dict,
    "requestState": str,
    "rounds": int,
    "taskId": str,
    "held": str,
}


class PausedCall:
    """A tool call that waits for answers. It holds the call's arguments, so store it as you would those."""

    def __init__(self, record: Object) -> None:
        version = member(record, "version")
        if type(version) is int and version > VERSION:
            raise Misuse(f"the paused call has version {version}, and this mcp-sansio reads {VERSION}")
        if version != VERSION or not _is_whole(record):
            raise Misuse("this is not what PausedCall.to_json wrote")
        self.record = record
        """The same as JSON values, which `ClientSession.resume_call` takes."""

    @property
    def tool(self) -> str:
        return str(self.record["params"]["name"])

    @property
    def questions(self) -> dict[str, Object]:
        """Each has a `method` and `params`, in wire form. Its answer goes under the same key."""
        return dict(self.record["questions"])

    @property
    def portable(self) -> bool:
        """Any client of the server can finish it. If not, only its own can, and only while connected."""
        return "held" not in self.record

    def to_json(self) -> str:
        return encode(self.record).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            return cls(decode(text.encode(errors="replace") if isinstance(text, str) else text))
        except DecodeError:
            raise Misuse("this is not what PausedCall.to_json wrote") from None

    def __repr__(self) -> str:
        return f"<PausedCall {self.tool!r} at {list(self.questions)}>"


def _is_whole(record: Object) -> bool:
    return (
        all(type(record.get(name)) is kind for name, kind in _REQUIRED.items())
        and all(type(record[name]) is kind for name, kind in _OPTIONAL.items() if name in record)
        and type(record["params"].get("name")) is str
        and all(
            member(question, "method") in METHODS and type(member(question, "params")) is dict
            for question in record["questions"].values()
        )
    )


class CallPaused(CallError):
    """The call stopped at a question, as it was told to. Give `paused` and the answers to `resume_call`."""

    def __init__(self, paused: PausedCall) -> None:
        super().__init__(paused)
        self.paused = paused

    def __str__(self) -> str:
        return f"{excerpt(self.paused.tool, 80)} is paused until its questions are answered"


class NotHeld(Misuse):
    """The call that is to go on is no longer open here. Unlike other misuse, no better answer can mend it."""


class Pauses:
    """Writes the record of a call that stops, and works out how a record goes on."""

    def __init__(
        self,
        outbound: Outbound,
        questions: Questions,
        call_flow: CallFlow,
        server: Negotiated,
        emit: Callable[[Asked], None],
    ) -> None:
        self._outbound = outbound
        self._questions = questions
        self._call_flow = call_flow
        self._server = server
        self._emit = emit

    def pause(self, call: Call, server_name: Any, new_token: Callable[[], str]) -> PausedCall:
        if call.tool is None or not call.questions:
            raise Misuse("only a tool call that has an open question can be paused")
        stateless = self._server.revision.stateless
        asked = {str(each.key if stateless else n): each for n, each in enumerate(call.questions)}
        record: Object = {
            "version": VERSION,
            "server": server_name if type(server_name) is str else None,
            "params": {"name": call.tool, **call.params},
            "questions": {key: {"method": each.method, "params": each.params} for key, each in asked.items()},
        }
        if not stateless:
            call.held = new_token(), asked
            record["held"] = call.held[0]
        elif call.poller is not None:
            call.poller.leave()
            record["taskId"] = call.task_id
        else:
            record |= {**(call.round_params or {}), "rounds": call.rounds}
            if type(record["requestState"]) is not str:
                del record["requestState"]
        paused = PausedCall(
            decode(encode({key: value for key, value in record.items() if value is not None}))
        )
        if stateless:
            call.paused = True
            self._outbound.end(call, CallPaused(paused))
        return paused

    def checked(self, paused: PausedCall, answers: Any, server_name: Any) -> Object:
        """The answers as they will be sent. Raises `Misuse` unless each question has one that fits it."""
        questions, asker = paused.questions, paused.record.get("server")
        if asker is not None and server_name is not None and asker != server_name:
            raise Misuse(f"the call was paused on the server {excerpt(asker)}, not {excerpt(server_name)}")
        if type(answers) is not dict or answers.keys() != questions.keys():
            raise Misuse(f"the answers must be a dict with just the keys {excerpt(list(questions))}")
        return {
            key: self._questions.check(asked["method"], asked["params"], answers[key])
            for key, asked in questions.items()
        }

    def release(self, token: str, answers: Object, capabilities: Object | None) -> Call:
        """Answer a call that was held. Any question that has come since then is asked again."""
        call = next(
            (each for each in self._outbound.calls.values() if each.held and each.held[0] == token), None
        )
        if call is None or call.held is None:
            raise NotHeld(
                "this client is not holding that call: it was resumed already, or it ended and may have run. "
                "Before 2026-07-28, a paused call lasts only as long as its connection"
            )
        asked, call.held, call.capabilities = call.held[1], None, capabilities
        for question in call.questions:
            if question not in asked.values():
                self._emit(Asked(question))
        for key, question in asked.items():
            self._questions.answer(question, answers[key])
        return call

    def first_step(self, record: Object, answers: Object) -> Step:
        return functools.partial(self._go_on, record, answers)

    def _go_on(self, record: Object, answers: Object, call: Call) -> None:
        if not (revision := self._server.revision).stateless:  # It would run the tool again from its start.
            reason = f"a call that was paused in the stateless era cannot go on in revision {revision.name}"
            self._outbound.end(call, Unsupported(reason))
        elif "taskId" in record:
            self._call_flow.follow(call, record["taskId"], answers)
        else:
            call.rounds = record.get("rounds", 1)
            call.round_params = {"inputResponses": {**record.get("inputResponses", {}), **answers}}
            if "requestState" in record:
                call.round_params["requestState"] = record["requestState"]
            self._call_flow.look_up(call)
