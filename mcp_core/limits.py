"""Every limit and delay, in one place."""

import attrs

from .errors import Misuse

_KIB = 1024
_MIB = 1024 * _KIB


@attrs.frozen(kw_only=True)
class Limits:
    """Sizes are in bytes and times in seconds. A refusal names the limit that caused it."""

    message_bytes: int = 32 * _MIB
    message_values: int = 2_000_000
    """Values in one message that is received. They are counted before it is parsed."""
    nesting: int = 200
    running_calls: int = 1024
    """Handlers that run at once for one connection, and messages in one batch."""
    waiting_calls: int = 10_000
    """Further calls of one connection: queued, listening, or waiting for an answer."""
    connection_bytes: int = 40 * _MIB
    """What one connection may hold in each of open requests, subscribed URIs, and unread output or events."""
    server_bytes: int = 512 * _MIB
    """What a whole server may hold in each of requests, sessions, tasks, results and output."""
    outbox_bytes: int = 1 * _MIB
    """Unread output at which a stream counts as congested: logs are dropped and new work waits."""
    schema_nodes: int = 20_000
    """Objects and arrays in a JSON Schema that we check values against."""

    call_timeout: float = 60
    """How long a call may go without a sign of life. Progress resets it."""
    call_max_duration: float = 3600
    """How long a call may last, whatever its progress."""
    progress_burst: int = 10
    progress_rate: float = 20
    rounds: int = 32
    """How often one call may ask the client."""
    answer_timeout: float = 900
    """How long the server waits for an answer, and how long sealed state is valid."""

    quiet_period: float = 0.05
    max_delay: float = 0.5
    list_pages: int = 1000
    list_items: int = 100_000
    list_bytes: int = 128 * _MIB
    paging_restarts: int = 3
    lookup_interval: float = 1
    """After a refresh for a missing name has found nothing, how long other misses in that list cause none."""
    poll_floor: float = 2
    poll_ceiling: float = 30
    subscriptions: int = 10_000
    cache_bytes: int = 16 * _MIB
    events: int = 10_000
    """Events held for one reader that lags."""

    probe_timeout: float = 5
    """The wait for the answer to a probe of a server's era or transport. The properties below follow it."""
    start_timeout: float = 60
    failed_starts: int = 5
    backoff_floor: float = 0.1
    backoff_ceiling: float = 30
    stable_after: float = 5
    """How long a connection or stream must last for its backoff to start again from the floor."""
    drain_timeout: float = 10
    """How long a closing server works on the calls that it has accepted."""
    exit_timeout: float = 2
    """How long a subprocess gets to exit, after its input is closed and again after SIGTERM."""
    stderr_bytes: int = 4 * _KIB

    tasks: int = 10_000
    """Unfinished tasks of one server."""
    task_ttl: float = 3600
    max_task_ttl: float = 86_400
    store_timeout: float = 10
    store_retry: float = 1
    """The wait before a write that must not be lost is tried again."""
    task_lease: float = 15
    """How long after a replica's last sign of life its tasks fail."""

    http_sessions: int = 10_000
    session_idle: float = 1800
    """How long an HTTP session lasts with no request, no stream and no work."""
    http_connections: int = 20_000
    """Open connections of one server."""
    pool_connections: int = 256
    """Connections that one client uses for calls, and again for notices; more wait their turn."""
    pool_idle: float = 4
    """How long a client keeps an unused connection. Common servers close theirs after five seconds."""
    head_bytes: int = 64 * _KIB
    upload_bytes: int = 256 * _MIB
    """Messages that one server is in the middle of receiving over HTTP or WebSocket."""
    peer_timeout: float = 60
    """How long a peer may take to send a head, or to go on sending or reading a body."""
    connect_timeout: float = 10
    """For each address of a host, and for each step of a proxy's, a TLS and a WebSocket handshake."""
    status_hold: float = 1
    """How long a response's status waits for the first message, in the hope of plain JSON."""
    stream_wait: float = 1
    """How long a client's lists wait for its session's stream to open."""
    heartbeat: float = 15
    replay_bytes: int = 40 * _MIB
    """Events that one server keeps for clients that resume a stream."""
    replay_age: float = 300
    token_timeout: float = 30
    """How long a client waits for each answer about OAuth: metadata, a registration, a token."""
    login_timeout: float = 300
    """How long a user has to log in."""
    resumptions: int = 5
    """How often in a row a client tries in vain to resume a call's stream, or to deliver a notice."""

    verifications: int = 1000
    """Requests that wait for their token to be checked."""
    verify_timeout: float = 10
    """The wait for each answer of an issuer or a verifier."""
    known_tokens: int = 10_000
    key_age: float = 600
    """How long an issuer's keys and metadata are believed."""
    key_interval: float = 5
    """The least time between two fetches of them, after a failure or for an unknown key."""

    backend_calls: int = 1024
    """Calls that a gateway has open on one backend."""
    backend_wait: float = 5
    """How long a gateway's lists wait for a backend that is starting, and keep one that has gone."""
    backend_idle: float = 300
    """How long a gateway's lazy backend goes unused before it is stopped."""
    group_wait: float = 1
    """How long a group's list waits for a server that is up. For one that is starting, see `backend_wait`."""
    greeting_wait: float = 2
    """How long a gateway's single client waits for its backends' instructions. It must beat an era probe."""
    backend_reports: int = 200
    """Lines a second that one backend may put in a gateway's log."""
    own_connections: int = 256
    """Connections to one backend that a gateway makes for single clients."""
    rate_counters: int = 100_000
    """Pairs of a caller and a tool whose calls a gateway counts at once, for each of its rates."""
    audit_bytes: int = 64 * _MIB
    """Lines of a gateway's audit log that wait for the disk."""

    # Other short waits for what a peer may never send. A program sets them all with `probe_timeout`.

    @property
    def ack_timeout(self) -> float:
        """The wait for a server to acknowledge a listen, a stream, a log level, a task or a cancel."""
        return self.probe_timeout

    @property
    def lookup_timeout(self) -> float:
        """How long a call waits for the tool list, and a read for a list that the server may not have."""
        return self.probe_timeout

    @property
    def stray_response_wait(self) -> float:
        """The wait for a proper response, after one came behind other text on the same line."""
        return self.probe_timeout

    @property
    def question_stream_wait(self) -> float:
        """How long a server's question waits for its HTTP client to open a stream that can carry it."""
        return self.probe_timeout

    @property
    def replica_timeout(self) -> float:
        """The wait for another replica to answer on the bus."""
        return self.probe_timeout

    def __attrs_post_init__(self) -> None:
        for field in attrs.fields(Limits):
            value, whole = getattr(self, field.name), field.type is int
            if not isinstance(value, int if whole else int | float) or not value > 0:
                what = "an integer" if whole else "a number"
                raise Misuse(f"the limit {field.name} must be {what} above zero, not {value!r}")


DEFAULT_LIMITS = Limits()
