"""The interceptor seam: an ordered chain that sees each request and each response.

A request goes down the chain, first to last, and is then dispatched. Its response goes back up, through those
interceptors that saw the request. Any of them may hold either one, and a `Passage` remembers where.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from ..actions import Action, Intercepted, Responding
from ..errors import ProtocolError
from .handshake import initialize

if TYPE_CHECKING:
    from ..wire.codec import Object
    from .call import ServerCall
    from .entry import Entry
    from .providers import Asking
    from .registry import Mark, View
    from .session import ServerSession


class Interceptor:
    """An add-on in the core that sees a hub's requests. Override what you need, and pass it to `intercept`.

    Its methods run inside the core's inputs, so they must not block. They act through the session's inputs,
    with `now=call.session.now`.
    """

    def request(self, call: ServerCall) -> bool:
        """See a request before it is checked. Return True to pass it, or raise `ProtocolError` to refuse it.

        False holds it until the session's `pass_request` or `conclude`, which may come at once.
        """
        return True

    def response(self, call: ServerCall, outcome: Object | ProtocolError) -> Object | ProtocolError | None:
        """Return the outcome or a new one, to be sent. None holds it until the session's `pass_response`."""
        return outcome

    def unanswered(self, call: ServerCall) -> None:
        """No `response` will come for a request that this saw: it was given up, or is a listen, now open."""

    def ended(self, call: ServerCall, outcome: Object | ProtocolError | None) -> None:
        """The work of any call is over, even one that was refused earlier in the chain, or became a task.

        The outcome is None if it was cancelled.
        """

    def session_closed(self, session: ServerSession) -> None:
        """The session has ended, and so have its calls."""

    def action(self, action: Action) -> Action | None:
        """Return what the driver gets in the place of an action that is being drained, or None to take it."""
        return action


class DriverInterceptor(Interceptor):
    """Holds every request and response, and hands it to the driver, since the core calls no application."""

    def request(self, call: ServerCall) -> bool:
        call.session.agenda.emit(Intercepted(call))
        return False

    def response(self, call: ServerCall, outcome: Object | ProtocolError) -> None:
        call.hold()
        call.session.agenda.emit(Responding(call, outcome))

    def unanswered(self, call: ServerCall) -> None:
        call.session.agenda.emit(Responding(call, None))


class Passage:
    """One call's way through the chain. It does not keep the call, which would make a cycle of the two."""

    __slots__ = ("_chain", "_depth", "_greets", "asking", "marks", "stage", "view", "watched")

    def __init__(self, call: ServerCall, chain: tuple[Interceptor, ...]) -> None:
        self.stage: Literal["request", "dispatched", "response", "over"] = "request"
        """It only moves on. A request that an interceptor answers is never `dispatched`."""
        self.view: View | None = None
        """The caller's own view, where there is a rule."""
        self.marks: dict[str, Mark] = {}
        """The state of that view's lists when the call was let through."""
        self.asking: Asking | None = None
        """The question that a provider is being asked for this call."""
        self.watched: dict[str, Entry] | None = None
        """For each URI to subscribe to that a provider has, the entry that it gave."""
        self._chain = chain
        self._depth = 0
        """How many interceptors have seen the request and have yet to see the response."""
        self._greets = call.session.peer is None and call.method == "initialize"

    def forward(self, call: ServerCall) -> None:
        session, chain = call.session, self._chain
        try:
            while self._depth < len(chain):
                self._depth += 1
                if not chain[self._depth - 1].request(call):
                    if self.stage == "request" and not call.ended:
                        self._hold(call)
                    return
        except ProtocolError as refusal:
            call.answer(refusal)
            return
        self.stage = "dispatched"
        session.dispatch(call)
        if call in session.listeners:
            self.give_up(call)

    def back(self, call: ServerCall, outcome: Object | ProtocolError) -> Object | ProtocolError | None:
        """Take a response up the rest of the chain. Return what is to be sent, or None if it is held."""
        self.stage = "response"
        while self._depth:
            self._depth -= 1
            interceptor = self._chain[self._depth]
            try:
                passed = interceptor.response(call, outcome)
                if passed is None and self.stage == "response":
                    call.hold()
            except ProtocolError as refusal:
                interceptor.unanswered(call)
                passed = refusal
            if passed is None:
                return None
            outcome = passed
        self.stage = "over"
        return outcome

    def undoes_handshake(self, outcome: Object | ProtocolError) -> bool:
        """Whether this refuses the session's first `initialize`, which may have been recorded already."""
        return self._greets and isinstance(outcome, ProtocolError)

    def give_up(self, call: ServerCall) -> None:
        """No response will come back. A listen can still be concluded."""
        if call not in call.session.listeners:
            self.stage = "over"
        while self._depth:
            self._depth -= 1
            self._chain[self._depth].unanswered(call)

    def ended(self, call: ServerCall, outcome: Object | ProtocolError | None) -> None:
        self.asking = None
        for interceptor in self._chain:
            interceptor.ended(call, outcome)

    def _hold(self, call: ServerCall) -> None:
        call.hold()
        if self._greets and call.session.peer is None and not call.peer.revision.stateless:
            initialize(call)  # So that the requests that were sent right behind it can wait too.
