"""Everything that the core can ask of its driver, or tell it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from attrs import define, field

if TYPE_CHECKING:
    from .bindings.channel import Channel
    from .client.call import Call
    from .client.questions import Question
    from .errors import CallError, ProtocolError
    from .oauth.client.errand import Errand
    from .principal import Principal
    from .server.call import ServerCall
    from .wire.codec import Object

# Either side, driven with messages. A binding takes these itself.


@define
class Send:
    """Write `data`, the encoded `message`, to the peer."""

    message: Any
    data: bytes = field(repr=False)
    route: Any = None
    """On a server, the route of the request that this belongs to. On a client, the `Request` being sent."""
    final: bool = False
    """This is the response: nothing more comes for the route."""
    key: Hashable = None
    """While it waits to be written, a later message with the same key replaces it."""
    droppable: bool = False
    """It may be dropped while the peer is not reading."""


@define
class Release:
    """The route ends without a response: its message needed none, or the request was cancelled."""

    route: Any


@define
class Connect:
    """Make a new connection, then call `connection_made` or `connection_lost`."""


@define
class Disconnect:
    """Drop the connection. The session already counts it as gone."""


# Either side, driven with bytes.


@define
class Open:
    """Connect the channel to its `address`, then call its `connection_made` or `connection_lost`."""

    channel: Channel


@define
class Wake:
    """The channel has bytes to send, wants data again, or has finished."""

    channel: Channel


# Either side.


@define
class Violation:
    """The peer broke a rule. The session carries on."""

    rule: str
    detail: str
    evidence: str = ""


@define
class Notified:
    """A notification that the core has no rule for, such as an extension's."""

    method: str
    params: Object
    session: Any = field(default=None, repr=False, eq=False)
    """On a server, the session that it came on."""
    via: Any = field(default=None, repr=False, eq=False)
    """On a server, the HTTP request that carried it."""
    call: Call | None = field(default=None, repr=False, eq=False)
    """On a client, the open call whose exchange it came on, or whose subscription id it has."""


@define(eq=False)
class ExtensionAction:
    """The base of the actions that an extension defines."""


@define
class Closed:
    """The session has ended, and holds nothing."""

    session: Any = field(repr=False, eq=False)


# The server.


@define
class Invoke:
    """Run the call's handler, and pass its outcome to `respond`."""

    call: ServerCall


@define
class Abort:
    """Stop the call's handler. Nobody will read its outcome."""

    call: ServerCall
    reason: str


@define
class Received:
    """A request has opened a call, whether or not a handler will run. Only an observed hub says so."""

    call: ServerCall


@define
class Ended:
    """The one ending of a call that was `Received`. For a task, that is when its work ends."""

    call: ServerCall
    outcome: Object | ProtocolError | None
    """None if it was given up."""


@define
class Intercepted:
    """An unchecked request waits for the session's `pass_request` or `conclude`. One `Responding` follows."""

    call: ServerCall


@define
class Responding:
    """The response to an `Intercepted` request waits for the session's `pass_response`."""

    call: ServerCall
    outcome: Object | ProtocolError | None
    """None if nothing waits: the call was given up, or it is a listen and is now open."""


@define(eq=False)
class CheckVisibility:
    """Tell `Hub.visibility_checked` which of the items, each `(kind, item)`, the principal may see."""

    principal: Principal | None
    items: list[tuple[str, Object]]


@define
class Unsubscribed:
    """For a provider of resources: no client is subscribed to this URI any more."""

    uri: str


@define(eq=False)
class Save:
    """Store `value` for `ttl` seconds, then call `Hub.stored`. Keep the order of store requests."""

    key: str
    value: bytes = field(repr=False)
    ttl: float


@define(eq=False)
class Load:
    """Pass the value stored under `key`, or None, to `Hub.stored`. With `ttl`, keep it that much longer."""

    key: str
    ttl: float | None = None


@define(eq=False)
class Swap:
    """In one step: if `key` holds `expected`, store `value`. None stands for nothing in both.

    Pass what the key then holds to `Hub.stored`.
    """

    key: str
    expected: bytes | None = field(repr=False)
    value: bytes | None = field(repr=False)
    ttl: float


@define(eq=False)
class Publish:
    """For a shared store: pass `data` to the subscribers of every replica."""

    data: bytes = field(repr=False)


@define(eq=False)
class Scan:
    """Pass the list of values whose keys start with `prefix` to `Hub.stored`.

    Only the first `limit` are needed, in the order of their keys, and with `after` only those whose key
    is greater than `prefix + after`. A store may ignore both, and pass them all.
    """

    prefix: str
    after: str = field(default="", kw_only=True)
    limit: int | None = field(default=None, kw_only=True)


@define(eq=False)
class Verify:
    """Call `verifier(token)`, and pass what it returned or raised to `answer(outcome, now=now)`."""

    verifier: Callable[[str], Any] = field(repr=False)
    token: str = field(repr=False)
    answer: Callable[..., None] = field(init=False, repr=False)


@define(eq=False)
class Routed:
    """A request for one of an `HttpServer`'s `routes`. Call `answer(status, headers, body, now=now)` once."""

    target: Any
    exchange: Any
    body: bytes = field(repr=False)
    answer: Callable[..., None] = field(repr=False)


# The client.


@define
class Connected:
    """The server is ready for calls, at first or after a restart."""

    revision: str


@define
class Disconnected:
    """The connection was lost or a start failed. `retry_in` is None when no restart follows."""

    error: CallError
    retry_in: float | None


@define
class StreamLost:
    """Change notices stopped arriving. The session subscribes again and refetches by itself."""

    reason: str


@define
class Started:
    """A tool call has begun. `Completed` or `Failed` will end it."""

    call: Call


@define
class Progressed:
    """How far a call has come. The values of one call only rise."""

    call: Call
    progress: float
    total: float | None = None
    message: str | None = None


@define
class TaskChanged:
    """The call became a task, or the task's status or message changed."""

    call: Call
    task_id: str
    status: str
    message: str | None = None


@define
class Completed:
    """The call has ended with a result, in wire form."""

    call: Call
    result: Object


@define
class Failed:
    """The call has ended with no result. The error's type tells the cause."""

    call: Call
    error: CallError


@define
class Logged:
    """A log message from the server. `call` is None where the wire does not tell whose it is."""

    level: str
    data: Any
    logger: str | None = None
    call: Call | None = None


@define
class Stderr:
    """A line that the server's process wrote to its standard error."""

    line: str


@define
class CatalogChanged:
    """A list differs from the last one seen. Items are named by name, URI or URI template."""

    kind: str
    """`tools`, `prompts`, `resources` or `resourceTemplates`."""
    added: list[str]
    removed: list[str]
    changed: list[str]
    initial: bool = False
    """This is the first load, in which everything is added."""


@define
class ResourceUpdated:
    """A subscribed resource, or one below it, changed or may have changed during a gap."""

    uri: str


@define
class Asked:
    """The server needs input. Pass the answer to `respond`."""

    question: Question


@define
class Withdrawn:
    """The question no longer needs an answer."""

    question: Question


@define
class ElicitationCompleted:
    """What the user was sent to a URL for is done."""

    elicitation_id: str


@define
class Authorize:
    """A token is needed. Run the errand's flow where it may block, and pass the outcome to its `finish`."""

    errand: Errand


# The gateway.


@define
class Reported:
    """Something of a backend's that is for the operator, and for no client."""

    backend: str
    level: str
    message: str


@define
class Audited:
    """A line for a gateway's audit log: a call has ended, or a request was refused."""

    record: Object


@define
class Offered:
    """For a gateway's file of pins. Apply it with `pin_file.note`, and give the file to `set_pins`."""

    backend: str
    offers: dict[str, Object]
    why: Literal["first", "changed", "missing"]
    """They are all that a new backend offers, all that is withheld now, or withheld and not in the file."""


@define(eq=False)
class Relaying:
    """On an observed hub, `back` waits to be sent. Call `proceed(meta, now=now)` with its `_meta`."""

    front: ServerCall
    back: Call
    backend: str
    proceed: Callable[..., None] = field(repr=False)


@define
class Relayed:
    """A call that was `Relaying` has its `outcome`."""

    back: Call
    revision: str | None


StoreRequest: TypeAlias = Save | Load | Scan | Swap | Publish

Action: TypeAlias = (
    Send
    | Release
    | Connect
    | Disconnect
    | Open
    | Wake
    | Violation
    | Notified
    | ExtensionAction
    | Closed
    | Invoke
    | Abort
    | Received
    | Ended
    | Intercepted
    | Responding
    | CheckVisibility
    | Unsubscribed
    | StoreRequest
    | Verify
    | Routed
    | Connected
    | Disconnected
    | StreamLost
    | Started
    | Progressed
    | TaskChanged
    | Completed
    | Failed
    | Logged
    | Stderr
    | CatalogChanged
    | ResourceUpdated
    | Asked
    | Withdrawn
    | ElicitationCompleted
    | Authorize
    | Reported
    | Audited
    | Offered
    | Relaying
    | Relayed
)
