"""The `tasks/*` methods, and the choice between running a call inline and as a task.

There are two dialects: `core` (2025-11-25, basic/utilities/tasks) and `extension` (SEP-2663).
"""

import functools
from collections.abc import Callable
from typing import Any

from ..actions import Load, Scan, StoreRequest
from ..errors import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError
from ..protocol.tasks import has_extension, require_extension
from ..wire.codec import Object
from ..wire.cursors import read_cursor, write_cursor
from ..wire.params import object_param, string_param
from .call import ServerCall
from .entry import Entry
from .task_record import Record, write_outcome, write_task
from .tasks import LiveTask, owner_prefix

CANCEL_REASON = "The client cancelled the task"

_PAGE = 100


def wanted(call: ServerCall, entry: Entry) -> bool:
    """Whether this call is to be a task. Raises `ProtocolError` where the two sides cannot agree."""
    dialect = call.peer.revision.tasks
    if dialect == "extension":
        if entry.task_support == "required":
            require_extension(call.peer.capabilities)
        return entry.task_support is not None and has_extension(call.peer.capabilities)
    asked = dialect == "core" and call.params.get("task") is not None
    # Both mismatches are error -32601 (2025-11-25, basic/utilities/tasks).
    if asked and entry.task_support is None:
        raise ProtocolError(METHOD_NOT_FOUND, f"The tool {entry.key} cannot run as a task")
    if not asked and entry.task_support == "required":
        raise ProtocolError(METHOD_NOT_FOUND, f"The tool {entry.key} runs only as a task")
    return asked


def _get(call: ServerCall, record: Record, live: LiveTask | None) -> None:
    call.answer(_write(call, record))


def _result(call: ServerCall, record: Record, live: LiveTask | None) -> None:
    if record.terminal:
        call.answer(write_outcome(record))
    else:
        _require_live(live).wait(call)


def _update(call: ServerCall, record: Record, live: LiveTask | None) -> None:
    responses = object_param(call.params, "inputResponses")
    if not record.terminal:
        _require_live(live).answer(responses)
    _when_stored(call, live, lambda: call.answer({}))


def _cancel(call: ServerCall, record: Record, live: LiveTask | None) -> None:
    # The core dialect answers with the cancelled task, and refuses one that has ended (2025-11-25,
    # basic/utilities/tasks). The extension only acknowledges the request (SEP-2663).
    core = call.peer.revision.tasks == "core"
    if not record.terminal:
        _require_live(live).cancel(CANCEL_REASON)
    elif core:
        raise already_ended(call, record)

    def stored() -> None:
        call.answer(_write(call, live.record if live else record) if core else {})

    _when_stored(call, live, stored)


def already_ended(call: ServerCall, record: Record) -> ProtocolError:
    return ProtocolError(INVALID_PARAMS, f"The task is already {_write(call, record)['status']}")


def unknown_task() -> ProtocolError:
    return ProtocolError(INVALID_PARAMS, "Unknown task: it does not exist, or it has expired")


def _list(call: ServerCall) -> None:
    prefix, cursor = owner_prefix(call), call.params.get("cursor")
    after = "" if cursor is None else read_cursor("tasks", cursor)

    def scanned(values: list[bytes]) -> None:
        records = sorted((each for each in map(Record.load, values) if each.id > after), key=lambda r: r.id)
        # One that has expired still counts towards the page, or the list would seem to end there.
        current = (_current(call, record) for record in records[:_PAGE])
        result: Object = {"tasks": [_write(call, record) for record in current if record]}
        if len(records) > _PAGE:
            result["nextCursor"] = write_cursor("tasks", records[_PAGE - 1].id)
        call.answer(result)

    _from_store(call, Scan(prefix, after=after, limit=_PAGE + 1), scanned)


def _on_task(act: Callable[[ServerCall, Record, LiveTask | None], None]) -> Callable[[ServerCall], None]:
    """Make a method that finds the task named by `taskId`, here or in the store, and gives it to `act`."""

    def method(call: ServerCall) -> None:
        if call.peer.revision.tasks == "extension":
            require_extension(call.peer.capabilities)
        task_id = string_param(call.params, "taskId")

        def loaded(value: bytes | None) -> None:
            record = None if value is None else _current(call, Record.load(value))
            if record is None:
                raise unknown_task()
            cluster = call.hub.cluster
            if cluster is None or record.terminal:
                act(call, record, None)
            else:
                cluster.serve_remote_task(call, owner_prefix(call) + task_id)

        if live := call.hub.tasks.live(call, task_id):
            _when_stored(call, live, lambda: act(call, live.record, live))
        elif task_id.isascii() and task_id.isalnum() and len(task_id) <= 64:
            _from_store(call, Load(owner_prefix(call) + task_id), loaded)
        else:
            loaded(None)

    return method


def _from_store(call: ServerCall, request: StoreRequest, then: Callable[[Any], None]) -> None:
    call.hold()
    call.hub.storage.ask(request, functools.partial(_continue, call, then))


def _when_stored(call: ServerCall, live: LiveTask | None, then: Callable[[], None]) -> None:
    if live is None or call.hub.cluster is None:
        then()
    else:
        call.hold()
        live.when_stored(functools.partial(_continue, call, lambda nothing: then()))


def _continue(call: ServerCall, then: Callable[[Any], None], value: Any) -> None:
    if call.ended:
        return
    try:
        if isinstance(value, ProtocolError):
            raise value
        then(value)
    except ProtocolError as error:
        call.answer(error)


def _current(call: ServerCall, stored: Record) -> Record | None:
    """The newest form of a stored task: this process's own if it runs here, and None if it has expired."""
    hub = call.hub
    if live := hub.tasks.live(call, stored.id):
        return live.record
    return stored if hub.wall_clock() < stored.created + stored.ttl else None


def _require_live(live: LiveTask | None) -> LiveTask:
    if live is None:
        raise ProtocolError(INTERNAL_ERROR, "The task is not running in this process")
    return live


def _write(call: ServerCall, record: Record) -> Object:
    return write_task(record, call.peer.revision, call.hub.wall_clock())


_BOTH = {"tasks/get": _on_task(_get), "tasks/cancel": _on_task(_cancel)}
METHODS: dict[str, dict[str, Callable[[ServerCall], None]]] = {
    "none": {},
    "core": {**_BOTH, "tasks/result": _on_task(_result), "tasks/list": _list},
    "extension": {**_BOTH, "tasks/update": _on_task(_update)},
}
