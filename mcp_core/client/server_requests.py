"""A client's replies to the requests that a server of the handshake era makes."""

from collections import deque
from typing import Any

from ..actions import Send
from ..errors import INVALID_REQUEST, ProtocolError
from ..machine.batch import Batch
from ..machine.link import Link
from ..machine.requests import own_number
from ..protocol.meta import RELATED_TASK
from ..protocol.tasks import related
from ..wire.codec import Object, encode, member
from ..wire.envelope import Id, as_id, response
from .call import Call
from .questions import Answer, Question, Questions


class ServerRequests:
    """Answers pings, turns other requests into questions, and sends each answer back as a response."""

    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        self._open: dict[Id | None, tuple[Question, Link]] = {}
        self.recent: deque[int] = deque(maxlen=64)
        """The ids of our latest replies that could be mistaken for ids of our own, if a log quotes them."""

    def take(self, id: Id, method: str, params: Object, call: Call | None, link: Link) -> None:
        def answered(answer: Answer) -> None:
            self._open.pop(id, None)
            # Every message that belongs to a task must say so (2025-11-25, basic/utilities/tasks).
            task_id = member(params, "_meta", RELATED_TASK, "taskId")
            if type(task_id) is str and not isinstance(answer, ProtocolError):
                answer = related(answer, task_id)
            self.reply(id, answer, link)

        if method == "ping":
            self.reply(id, {}, link)
        elif id in self._open:
            self.reply(id, ProtocolError(INVALID_REQUEST, "That request id is still in use"), link)
        elif question := self._questions.pose(method, params, call, answered, id):
            self._open[id] = question, link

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
        while self._open:
            question, link = self._open.popitem()[1]
            self._questions.withdraw(question)
            if isinstance(link, Batch):
                link.drop()
