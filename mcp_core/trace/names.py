"""Names for the core's objects. A recording and its replay see them in the same order, so the names agree."""

import weakref
from collections import Counter
from typing import Any, get_args

from ..actions import Asked, CheckVisibility, Intercepted, Invoke, StoreRequest
from ..client.call import Call
from ..client.questions import Question
from ..machine.requests import Request
from ..server.call import ServerCall
from ..server.session import ServerSession

_KINDS: dict[type, str] = {
    ServerCall: "call",
    Question: "question",
    CheckVisibility: "check",
    **dict.fromkeys(get_args(StoreRequest), "store"),
}
NAMED = (Call, Request, ServerSession, *_KINDS)


class Names:
    """Gives calls, questions, sessions and store requests names such as "call 3"."""

    def __init__(self) -> None:
        self._names: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._counts: Counter[str] = Counter()

    def of(self, thing: Any) -> str | None:
        """The name of an object, or None if it belongs to another machine."""
        return f"request {thing.id}" if isinstance(thing, Request) else self._names.get(thing)

    def meet(self, output: Any) -> Any:
        """Name what an action or a return value hands to the driver, and return that."""
        match output:
            case Invoke(thing) | Intercepted(thing) | Asked(thing):
                return self.meet(thing)
            case Call():
                self._names[output] = f"call {output.id}"
            case _ if isinstance(output, ServerSession) or type(output) in _KINDS:
                if output not in self._names:
                    kind = _KINDS.get(type(output), "session")
                    self._counts[kind] += 1
                    self._names[output] = f"{kind} {self._counts[kind]}"
            case _:
                return None
        return output
