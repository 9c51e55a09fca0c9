"""What the two applications have been told so far, and whether each new action fits with it."""

import json

from attrs import define, field

from mcp_core import (
    Abort,
    Asked,
    Call,
    CallCancelled,
    CallTimeout,
    CatalogChanged,
    Completed,
    Connected,
    ConnectionLost,
    Disconnected,
    Failed,
    HttpError,
    Invoke,
    LimitExceeded,
    Logged,
    Progressed,
    RemoteError,
    ResourceUpdated,
    Started,
    TaskChanged,
    Unsupported,
    Violation,
    Withdrawn,
)
from mcp_core.protocol.lists import KINDS

from .tap import TERMINAL

HANDLER_ERROR = 4000


@define(eq=False)
class Work:
    """One piece of work for a handler. Its number travels in its arguments and comes back in its outcome."""

    number: int
    faults: int
    """How many faults there had been when it began."""
    given: str | None = None
    """The outcome that the handler gave while it still counted."""
    rounds: set = field(factory=set)
    reported: list = field(factory=list)
    answers: dict = field(factory=dict)
    asked: list = field(factory=list)
    calls: list = field(factory=list)
    given_up: bool = False
    """The client cancelled it, or refused one of its questions."""
    unanswerable: bool = False
    effect: tuple | None = None
    """The kind and the key of an item that its handler added."""


@define(eq=False)
class Account:
    """One call of the client's."""

    work: Work | None
    about: object = None
    ended: bool = False
    cancelled: bool = False
    progress: float | None = None
    status: str | None = None
    owed: set = field(factory=set)
    """For a read: the keys that were added by calls that had ended when it began."""


def number_of(call):
    """The number of a handler's work, or None for a forged call."""
    number = call.arguments.get("n")
    return int(number) if type(number) is str and number.isascii() and number.isdigit() else None


class Ledger:
    def __init__(self, limits):
        self.limits = limits
        self.honest = True
        """Nobody has forged a message, so each side can be held to what the other really did."""
        self.noisy = False
        self.faults = 0
        """Drops, restarts, refused starts and store failures."""
        self.closing = False
        self.works = []
        self.accounts = {}
        self.running = {}
        self.questions = {}
        self.names = {kind: set() for kind in KINDS}
        """The lists as their diffs add up."""
        self.diffs = 0
        self.effects = set()
        """The effects of the calls that the client knows to have ended."""
        self.wanted = {}
        """The latest subscribe call for each URI that has not been unsubscribed since."""
        self.subscribed = set()
        self.owed = set()
        """Subscribed URIs with an update that the client has not heard of."""
        self.updates = []
        self._read = {kind: {} for kind in KINDS}
        self._connected = False

    def work_of(self, call):
        number = number_of(call)
        return self.works[number] if number is not None and number < len(self.works) else None

    def server_did(self, action):
        match action:
            case Invoke(call):
                # Drained late, an Invoke may be followed by its Abort, but never by another Invoke.
                assert call not in self.running, f"{call!r} was invoked while it was running"
                self.running[call] = None
                if self.honest:
                    self._check_invocation(call, self.work_of(call))
            case Abort(call):
                assert call in self.running, f"{call!r} was aborted, but was not running"
                del self.running[call]
            case Violation():
                assert self.noisy or not self.honest, f"the server blames our client: {action}"

    def client_did(self, action, now):
        call = getattr(action, "call", None)
        account = self.accounts[call] if isinstance(call, Call) else None
        assert account is None or not account.ended, f"{action} came after the end of its call"
        answered = isinstance(action, Completed) or isinstance(getattr(action, "error", None), RemoteError)
        if answered and account is not None and account.work is not None and account.work.effect:
            self.effects.add(account.work.effect)
        match action:
            case Completed(_, result):
                account.ended = True
                self._check_result(call, account, result)
            case Failed(_, error):
                account.ended = True
                self._check_failure(call, account, error, now)
            case Progressed(_, value):
                assert account.progress is None or value > account.progress, "progress did not rise"
                assert not self.honest or value in account.work.reported, "another call's progress"
                account.progress = value
            case TaskChanged(_, _, status):
                assert not self.honest or account.status not in TERMINAL or account.status == status
                account.status = status
            case Started():
                assert account.progress is None and account.status is None
            case Logged(_, data) if self.honest and account is not None and account.work is not None:
                assert type(data) is int
            case Asked(question):
                self.questions[question] = None
            case Withdrawn(question):
                self.questions.pop(question, None)
            case CatalogChanged():
                self._apply(action)
            case ResourceUpdated(uri):
                self.updates.append(uri)
                self.owed.discard(uri)
            case Connected():
                assert not self._connected, "connected twice with no disconnection in between"
                self._connected = True
            case Disconnected():
                self._connected = False
            case Violation(rule) if rule not in ("failed-refresh", "unanswered", "undelivered"):
                assert self.noisy or not self.honest, f"the client blames our server: {action}"

    def _check_invocation(self, call, work):
        assert call.round not in work.rounds, f"round {call.round} of work {work.number} ran twice"
        work.rounds.add(call.round)
        assert call.round <= self.limits.rounds
        assert call.state == ([work.number, call.round] if call.round else None), "the state was lost"
        assert call.answers.keys() == set(work.asked), "answers are missing, or were never asked for"
        for key, answer in call.answers.items():
            assert "roots" in answer or answer.items() >= work.answers[key].items(), "an answer went astray"

    def _check_result(self, call, account, result):
        work = account.work
        if call.method == "resources/subscribe" and self.wanted.get(account.about) is call:
            self.subscribed.add(account.about)
        if not self.honest:
            return
        if account.about in KINDS:
            self._check_list(account.about, result)
            missing = account.owed - self.names[account.about]
            assert result["stale"] or not missing, f"a read gave an old list, without {missing}"
        if work is None:
            return
        text = json.dumps(result)
        if "did not give the input" in text:
            assert work.asked
            return
        assert work.given in ("result", "tool error"), f"a result that no handler gave: {result}"
        assert f"{work.given} of {work.number}." in text, f"work {work.number} got {result}"
        if call.task_id is None and work.reported:
            assert account.progress == max(work.reported), "the last progress did not precede the result"

    def _check_failure(self, call, account, error, now):
        work = account.work
        assert isinstance(error, Exception) and call.outcome is error
        if isinstance(error, CallTimeout) and call.method != "resources/subscribe" and work is not None:
            earliest = min(call.started_at + call.timeout, call.ends_at)
            assert now >= earliest or "start_timeout" in str(error), f"an early timeout: {error}"
        if not self.honest:
            return
        match error:
            case RemoteError(code=code) if code >= HANDLER_ERROR:
                assert (work.given, code) == ("protocol error", HANDLER_ERROR + work.number)
            case RemoteError() if " of " in error.message and error.message.startswith("tool error"):
                assert error.message == f"{work.given} of {work.number}."
            case RemoteError():
                assert self._may_refuse(work, error), f"the server had no cause for {error}"
            case HttpError(status=503):  # A client takes no 5xx for the server's own word.
                refusal = RemoteError(**json.loads(error.body)["error"])
                assert refusal.data == {"store": "unavailable"} and self._may_refuse(work, refusal), error
            case CallCancelled():
                shared = work is not None and (work.given_up or len(work.calls) > 1)
                gone = work is not None and call.task_id is not None and self.faults > work.faults
                assert account.cancelled or self.closing or shared or gone, f"nobody cancelled: {error}"
            case ConnectionLost():
                assert self.faults or "start_timeout" in str(error), f"nothing was dropped: {error}"
            case LimitExceeded():
                assert "the limit" in str(error)
            case Unsupported():
                assert work is None or self.faults or work.unanswerable, error
            case _:
                assert isinstance(error, CallTimeout), f"{call!r} failed with {error!r}"

    def _may_refuse(self, work, error):
        if "the limit" in error.message:
            return True
        if work is None:
            return False
        if "Unknown task" in error.message or "store" in error.message or "stopped" in error.message:
            return self.faults > 0
        if "not running in this process" in error.message or "requestState" in error.message:
            return self.faults > 0
        if "cancelled" in error.message:
            return work.given_up or len(work.calls) > 1
        return work.unanswerable or (bool(work.asked) and "did not give the input" in error.message)

    def _apply(self, diff):
        names = self.names[diff.kind]
        assert diff.added or diff.removed or diff.changed, "an empty diff"
        assert names.isdisjoint(diff.added), f"{diff} adds what was there"
        assert names >= {*diff.removed, *diff.changed}, f"{diff} names what was not there"
        self.names[diff.kind] = names.union(diff.added).difference(diff.removed)
        self.diffs += 1
        for key in (*diff.removed, *diff.changed):
            self._read[diff.kind].pop(key, None)

    def _check_list(self, kind, result):
        items = {item[KINDS[kind].key]: item for item in result[kind]}
        assert len(items) == len(result[kind]), "an item is listed twice"
        assert items.keys() == self.names[kind], "the diffs do not add up to the list"
        for key, item in items.items():
            assert self._read[kind].setdefault(key, item) == item, f"{key} changed, and no diff said so"
