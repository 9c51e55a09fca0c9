"""Questions sent to a client of the handshake era as real requests."""

import functools
from collections.abc import Callable
from typing import Any

from ..errors import BadResponse, CallError
from ..machine.requests import Outcome, Request, Requests
from ..protocol.inputs import answer_problem
from ..wire.codec import Object


class InputRequests:
    """One round's requests to the client. It reports each answer as it comes, or else the first failure."""

    __slots__ = ("_on_answer", "_on_failure", "_open", "requests")

    def __init__(
        self,
        requests: Requests[None],
        on_answer: Callable[[str, Object], None],
        on_failure: Callable[[CallError], None],
    ) -> None:
        self.requests = requests
        self._on_answer = on_answer
        self._on_failure = on_failure
        self._open: dict[str, Request[None]] = {}

    def ask(self, questions: dict[str, Object], route: Any, timeout: float) -> None:
        for key, question in questions.items():
            on_end = functools.partial(self._ended, key)
            method, params = question["method"], question["params"]
            self._open[key] = self.requests.send(method, params, on_end, timeout=timeout, route=route)

    def withdraw(self) -> None:
        while self._open:
            self.requests.cancel(self._open.popitem()[1], "the answer is no longer needed")

    def _ended(self, key: str, outcome: Outcome) -> None:
        method = self._open.pop(key).method
        if isinstance(outcome, dict):
            problem = answer_problem(method, outcome)
            if problem is None:
                self._on_answer(key, outcome)
                return
            outcome = BadResponse(f"the answer to {method} is not valid: {problem}")
        self.withdraw()
        self._on_failure(outcome)
