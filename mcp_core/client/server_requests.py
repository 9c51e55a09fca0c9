"""A client's replies to the requests that a server of the handshake era makes."""

from collections import deque
from collections.abc import Callable
from typing import Any

from ..actions import Send
from ..errors import INVALID_REQUEST, ProtocolError
from ..machine.agenda import Timer
from ..machine.batch import Batch
from ..machine.link import Link
from ..machine.requests import own_number
from ..protocol.meta import RELATED_TASK
from ..protocol.tasks import related
from ..wire.codec import Object, encode, member
from ..wire.envelope import Id, as_id, response
from .call import Call
from .questions import Answer, Candidate, Question, Questions

_REMEMBERED = 64


class ServerRequests:
    """Answers pings, turns other requests into questions, and sends each answer back as a response."""

    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        self._open: dict[Id | None, tuple[Question, Link]] = {}
        self.recent: deque[int] = deque(maxlen=_REMEMBERED)
        """The ids of our latest replies that could be mistaken for ids of our own, if a log quotes them."""
        self._taken: deque[int] = deque(maxlen=_REMEMBERED)
        """The hashes of the ids of the latest requests, since an id may be of any size."""
        self._suspected: dict[Id, Timer] = {}

    def take(
        self,
        id: Id,
        method: str,
        params: Object,
        call: Call | None,
        candidates: tuple[Candidate, ...],
        link: Link,
    ) -> None:
        def answered(answer: Answer) -> None:
            self._open.pop(id, None)
            # Every message that belongs to a task must say so (2025-11-25, basic/utilities/tasks).
            task_id = member(params, "_meta", RELATED_TASK, "taskId")
            if type(task_id) is str and not isinstance(answer, ProtocolError):
                answer = related(answer, task_id)
            self.reply(id, answer, link)

        self._taken.append(hash(id))
        if timer := self._suspected.pop(id, None):
            timer.stop()
        if method == "ping":
            self.reply(id, {}, link)
        elif id in self._open:
            self.reply(id, ProtocolError(INVALID_REQUEST, "That request id is still in use"), link)
        elif question := self._questions.pose(method, params, call, answered, id, candidates=candidates):
            self._open[id] = question, link

    def suspect_lost(
        self, id: Id, method: str, wait: float, link: Link, on_lost: Callable[[str], None]
    ) -> None:
        """A request was seen at the end of other text. Unless it comes properly too, refuse it after `wait`.

        Otherwise the server would wait for ever for an answer, and our call for the server.
        """

        def refuse() -> None:
            del self._suspected[id]
            reason = (
                f"the server's request {method} was lost: the server wrote other text in front of it, on the"
                " same line; such text belongs on standard error"
            )
            self.reply(id, ProtocolError(INVALID_REQUEST, reason), link)
            on_lost(reason)

        known = id in self._open or id in self._suspected or hash(id) in self._taken
        if not known and len(self._suspected) < _REMEMBERED:
            self._suspected[id] = Timer(link.agenda, refuse)
            self._suspected[id].start(wait)

    def reply(self, id: Id, answer: Answer, link: Link) -> None:
        if number := own_number(id):
            self.recent.append(number)
        message = response(id, answer, self._questions.declared.revision)
        link.send(Send(message, encode(message), None, True))

    def cancel(self, id: Any) -> None:
        if as_id(id) in self._open:
            question, link = self._open.pop(id)
            self._questions.withdraw(question)
            link.release(None)

    def reset(self) -> None:
        """Withdraw every open request, since the server that sent them is gone."""
        self.recent.clear()
        self._taken.clear()
        while self._suspected:
            self._suspected.popitem()[1].stop()
        while self._open:
            question, link = self._open.popitem()[1]
            self._questions.withdraw(question)
            if isinstance(link, Batch):
                link.drop()
