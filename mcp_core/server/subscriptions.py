"""The methods by which a client asks for change notices."""

from ..machine.agenda import Timer
from ..machine.budget import overhead
from ..machine.link import Link
from ..protocol.lists import RESOURCES
from ..protocol.meta import SUBSCRIPTION
from ..protocol.tasks import require_extension
from ..wire.codec import Object
from ..wire.params import object_param, string_param, strings_param
from .announcer import Listener
from .call import ServerCall
from .slots import RunSlots


def subscribe(call: ServerCall) -> None:
    uri, listener = string_param(call.params, "uri"), call.session.own_listener()
    if call.principal is not None:
        call.principal.require(_scopes(call, uri))
    _subscribe(call, listener, [uri])
    call.reply({})


def unsubscribe(call: ServerCall) -> None:
    call.hub.announcer.unsubscribe(call.session.own_listener(), string_param(call.params, "uri"))
    call.reply({})


def listen(call: ServerCall) -> None:
    """Open a subscription (2026-07-28, basic/patterns/subscriptions).

    It is a call that stays parked until one side ends it. Its first message is the acknowledgement, and after
    that it gets only the kinds of notice that it asked for.
    """
    session, hub = call.session, call.hub
    wanted = object_param(call.params, "notifications")
    kinds = [kind for kind in hub.kinds.values() if kind.filter and wanted.get(kind.filter) is True]
    filters = {
        key: method
        for extension in hub.added.values()
        for key, method in extension.filters.items()
        if wanted.get(key) is True
    }
    uris, task_ids = strings_param(wanted, "resourceSubscriptions"), strings_param(wanted, "taskIds")
    if call.principal is not None and len(uris) <= hub.limits.subscriptions:
        uris = [uri for uri in uris if call.principal.scopes.issuperset(_scopes(call, uri))]
    if task_ids:
        require_extension(call.peer.capabilities)
    tasks = [task for id in dict.fromkeys(task_ids) if (task := hub.tasks.live(call, id))]
    listener = Listener(call.link, call.route, call.id)
    listener.principal, listener.broadcasts = call.principal, tuple(filters.values())
    listener.holder, size = call.principal, overhead(call.params)
    hub.budgets.sessions.take(size, call.principal)

    def stop() -> None:
        hub.budgets.sessions.give_back(size, call.principal)
        hub.announcer.remove(listener)
        session.listeners.pop(call, None)
        for task in tasks:
            task.listeners.pop(listener, None)

    call.park(stop)
    _subscribe(call, listener, uris)
    call.hold()
    if hub.announcer.pending:
        # A client that replaces a listen cancels the old one next, so that must get its notices now.
        session.announce_now(None)
    hub.announcer.add(listener, [kind.topic for kind in kinds])
    session.listeners[call] = listener
    for task in tasks:
        task.listeners[listener] = None
    granted: Object = dict.fromkeys([*(str(kind.filter) for kind in kinds), *filters], True)
    if uris:
        granted["resourceSubscriptions"] = uris
    if tasks:
        granted["taskIds"] = [task.record.id for task in tasks]
    listener.send("notifications/subscriptions/acknowledged", {"notifications": granted}, about=None)


def _scopes(call: ServerCall, uri: str) -> tuple[str, ...]:
    """Those that reading the resource needs, and so hearing of its changes."""
    entry = call.view.find(RESOURCES, uri) if call.hub.has_scoped_resources else None
    if entry is None and call.passage is not None and call.passage.watched:
        entry = call.passage.watched.get(uri)
    return () if entry is None else entry.scopes


def _subscribe(call: ServerCall, listener: Listener, uris: list[str]) -> None:
    call.hub.announcer.subscribe(listener, uris, reserve=call.wants_reserve)
    if call.passage is not None and (watched := call.passage.watched):
        entries = {uri: watched.pop(uri) for uri in uris if uri in watched}
        if call.hub.views is not None:
            listener.provided.update(entries)


def open_stream(call: ServerCall) -> None:
    """Invoke one of an extension's `streams`. It has a slot of its own, so it holds up no other call."""
    session, hub = call.session, call.hub
    call.hold()
    expiry = Timer(hub.agenda, lambda: end_stream(call, "the caller's token has expired"))
    if call.principal is not None and call.principal.expires_at is not None:
        expiry.start(call.principal.expires_at - hub.wall_clock())

    def stop() -> None:
        expiry.stop()
        session.streams.pop(call, None)

    session.streams[call], call.unpark = None, stop
    RunSlots(Link(hub.agenda), 1).enter(call)


def end_stream(call: ServerCall, reason: str) -> None:
    call.session.inbound.abort(call, reason, {"_meta": {SUBSCRIPTION: call.id}})


def end_listen(call: ServerCall) -> None:
    """End a listen from the server's side.

    The specification asks both for a result (2026-07-28, basic/patterns/subscriptions) and for
    `notifications/cancelled` (2026-07-28, basic/patterns/cancellation). A pipe gets both. Over HTTP the
    result ends the stream.
    """
    call.answer({"_meta": {SUBSCRIPTION: call.id}})
    if not call.link.exchanges:
        params = {"requestId": call.id, "reason": "the server is closing", "_meta": {SUBSCRIPTION: call.id}}
        call.session.requests.notify("notifications/cancelled", params)
