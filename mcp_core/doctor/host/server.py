"""The server that a host connects to: its tools, and the changes that it makes to its lists."""

import functools
from collections.abc import Callable

from ...actions import Action, Invoke, Violation
from ...errors import ProtocolError, RemoteError
from ...machine.requests import Outcome
from ...protocol.inputs import ELICIT, ROOTS, SAMPLE, supports
from ...server.call import ServerCall
from ...server.entry import Entry
from ...server.hub import Hub
from ...server.interceptors import Interceptor
from ...server.rounds import InputRequired
from ...server.session import ServerSession
from ...text import excerpt
from ...wire.codec import Object
from .observer import Observer
from .record import FEATURES, Record
from .table import as_markdown

PAGE_SIZE = 6
"""Lists are sorted, so the changing tool and the five of the doctor's own make the first page."""

INSTRUCTIONS = (
    "This server examines the host that it runs in. To run the examination, call doctor_change and the tool "
    "that it names, doctor_ask for each feature, doctor_task, and doctor_slow twice at once. Then call "
    "doctor_report, and show its table as it is."
)

_FIRST_CHANGE = 2.0
_USER_REFUSED = -1  # (2025-11-25, client/sampling)
_VIOLATIONS = 10
_HELLO = {"role": "user", "content": {"type": "text", "text": "Answer with the one word: pong"}}
_FORM = {"type": "object", "properties": {"name": {"type": "string", "title": "Any name"}}}
_QUESTIONS: dict[str, Object] = {
    "roots": {"method": ROOTS, "params": {}},
    "sampling": {"method": SAMPLE, "params": {"messages": [_HELLO], "maxTokens": 16}},
    "elicitation": {"method": ELICIT, "params": {"message": "Any answer will do.", "requestedSchema": _FORM}},
}


class HostCheckServer(Interceptor):
    """Takes over a hub whose `page_size` is `PAGE_SIZE`. It answers every call itself."""

    def __init__(self, hub: Hub, *, now: float) -> None:
        self._hub = hub
        self._observer = Observer(hub)
        self._round = 0
        self._planned = False
        self._violations: dict[str, None] = {}
        hub.intercept(self, now=now)
        hub.on_close.append(self._observer.close)
        seconds = {"seconds": {"type": "number", "minimum": 0, "maximum": 300, "default": 20}}
        feature = {"feature": {"type": "string", "enum": list(FEATURES)}}
        self._fixed = [
            _tool("doctor_ask", "Ask the host for roots, sampling or elicitation.", self._ask, feature),
            _tool("doctor_change", "Replace one tool, one prompt and one resource.", self._change_now),
            _tool("doctor_report", "Return the table of what this host has done so far.", self._report),
            _tool("doctor_slow", "Report progress for some seconds. Stop it midway.", self._slow, seconds),
            _tool(
                "doctor_task", "Work for a second, as a task if the host takes tasks.", self._task, task=True
            ),
            _tool("on_page_two", "Only a host that follows pages shows this tool.", _say),
            *(entry for number in range(PAGE_SIZE) for entry in _others(f"filler_{number + 1}")),
        ]
        self._offer()

    def report(self) -> Object:
        """Every string in it is one printable line."""
        hosts = [
            {
                "host": name,
                "revision": revision,
                "checks": [
                    {"check": check, "result": result, "evidence": excerpt(evidence)}
                    for check, result, evidence in record.rows()
                ],
            }
            for (name, revision), record in self._observer.records.items()
        ]
        return {"hosts": hosts, "violations": list(self._violations)}

    # As the hub's interceptor.

    def request(self, call: ServerCall) -> bool:
        record = self._observer.see(call)
        # A host that never calls a tool is examined too: the lists change once it has read one of them.
        if record and not self._planned and record.listed.keys() - record.trials.keys() - record.unnotified:
            self._planned = True
            self._observer.after(_FIRST_CHANGE, self._change_unasked)
        return True

    def ended(self, call: ServerCall, outcome: Object | ProtocolError | None) -> None:
        self._observer.ended(call)

    def session_closed(self, session: ServerSession) -> None:
        self._observer.forget(session)

    def action(self, action: Action) -> Action | None:
        if isinstance(action, Invoke):
            if not action.call.ended:
                action.call.target(action.call)
            return None
        if isinstance(action, Violation) and len(self._violations) < _VIOLATIONS:
            self._violations[excerpt(f"{action.rule}: {action.detail}: {action.evidence}", 400)] = None
        return action

    # Changes.

    def _offer(self) -> None:
        name = f"changing_{self._round}"
        changing = [_tool(name, "It is replaced at each change.", self._fresh), *_others(name)]
        self._hub.replace([*self._fixed, *changing], now=self._hub.agenda.now)

    def _change(self) -> None:
        self._round += 1
        self._offer()
        self._observer.announce()

    def _change_unasked(self) -> None:
        self._planned = False
        records = self._observer.records.values()
        waiting = [record for record in records if record.sessions or record.peer.revision.stateless]
        if any(record.listed.keys() - record.trials.keys() - record.unnotified for record in waiting):
            self._change()

    # Tools.

    def _change_now(self, call: ServerCall) -> None:
        self._change()
        _say(call, f"The lists have changed. Now call the tool changing_{self._round}, if you can see it.")

    def _fresh(self, call: ServerCall) -> None:
        record = self._observer.record_of(call)
        if "tools" in record.trials or "tools" in record.unnotified:
            record.fresh_call = call.params["name"]
        _say(call)

    def _report(self, call: ServerCall) -> None:
        _say(call, as_markdown(self.report()))

    def _slow(self, call: ServerCall, done: float = 0) -> None:
        total = call.arguments.get("seconds", 20) if call.params["name"] == "doctor_slow" else 1
        if call.ended:
            return
        call.session.progress(call, done, total=total, now=self._hub.agenda.now)
        if done >= total:
            _say(call)
        else:
            step = min(1, total - done)
            self._observer.after(step, functools.partial(self._slow, call, min(done + 1, total)))

    def _task(self, call: ServerCall) -> None:
        record = self._observer.record_of(call)
        record.as_task = record.as_task or call.task is not None
        if call.task is not None:
            self._observer.ended(call)  # Its request has been answered, so a later call does not overlap it.
        self._slow(call)

    def _ask(self, call: ServerCall) -> None:
        record, feature = self._observer.record_of(call), call.arguments["feature"]
        method = _QUESTIONS[feature]["method"]
        if feature in call.answers:
            # What the answer says is the user's own, and stays out of a bug report.
            action = call.answers[feature].get("action") if feature == "elicitation" else None
            record.answers[feature] = (
                "yes",
                f"a valid result for {method}" + (f": {action}" if action else ""),
            )
            _say(call, f"The host answered {method}.")
        elif not supports(call.peer, "elicitation.form" if feature == "elicitation" else feature):
            _say(call, f"The host does not declare {feature}, so it was not asked.")
        else:
            record.answers[feature] = "unknown", f"{method} was sent, and no valid answer has come"
            before = set(call.session.requests)
            call.session.respond(
                call, InputRequired({feature: _QUESTIONS[feature]}), now=self._hub.agenda.now
            )
            for request in set(call.session.requests) - before:
                request.on_end = functools.partial(_answered, record, feature, request.on_end)


def _answered(record: Record, feature: str, go_on: Callable[[Outcome], None], outcome: Outcome) -> None:
    """Note an error or a malformed answer. A timeout proves nothing, since the user may be away.

    Every result is noted as invalid here. A valid one goes on to the tool, which corrects the note.
    """
    method = _QUESTIONS[feature]["method"]
    if isinstance(outcome, RemoteError):
        record.answers[feature] = "yes" if outcome.code == _USER_REFUSED else "no", f"{method} got: {outcome}"
    elif isinstance(outcome, dict):
        record.answers[feature] = "no", f"the result for {method} is not valid"
    go_on(outcome)


def _say(call: ServerCall, text: str = "Done.") -> None:
    block = {"type": "text", "text": text}
    results: dict[str, Object] = {
        "tools/call": {"content": [block]},
        "prompts/get": {"messages": [{"role": "user", "content": block}]},
        "resources/read": {"contents": [{"uri": call.params.get("uri"), "text": text}]},
    }
    call.session.respond(call, results[call.method], now=call.hub.agenda.now)


def _tool(
    name: str,
    description: str,
    run: Callable[[ServerCall], None],
    properties: Object | None = None,
    *,
    task: bool = False,
) -> Entry:
    properties = properties or {}
    required = [key for key, schema in properties.items() if "default" not in schema]
    schema = {"type": "object", "properties": properties, "required": required}
    item: Object = {"name": name, "description": description, "inputSchema": schema}
    return Entry("tools", {**item, "execution": {"taskSupport": "optional"}} if task else item, run)


def _others(name: str) -> list[Entry]:
    resource = {"name": name, "uri": f"doctor://{name}", "mimeType": "text/plain"}
    return [Entry("prompts", {"name": name}, _say), Entry("resources", resource, _say)]
