"""The Redis server that takes a store's writes: the only one, Sentinel's choice, or a cluster's node."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, RedisCluster
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel

from .base import StoreError

Address: TypeAlias = tuple[str, int]
Command: TypeAlias = tuple[Any, ...]

FAILURES = (redis.RedisError, redis.exceptions.RedisClusterException, OSError)
_REASONS = (
    (redis.AuthenticationError, "Redis refused the user name or password"),
    (redis.exceptions.NoPermissionError, "the Redis user lacks a permission"),
    (redis.BusyLoadingError, "Redis is still loading its data"),
    (redis.OutOfMemoryError, "Redis is out of memory"),
    (redis.ReadOnlyError, "Redis is read-only"),
    (redis.TimeoutError, "Redis did not answer in time"),
    (MasterNotFoundError, "no sentinel named a primary for the service; check its name and their password"),
    (redis.exceptions.ClusterDownError, "the Redis cluster is down"),
    (redis.exceptions.AskError, "Redis is a cluster, whose URL starts with redis+cluster://"),
    (redis.ResponseError, "Redis refused a command"),
)


def explain(error: Exception) -> StoreError:
    """Describe a failure in our own words, since redis-py's messages hold addresses and stored values."""
    if "CERTIFICATE_VERIFY_FAILED" in str(error) and not isinstance(error, redis.ResponseError):
        return StoreError("the certificate of Redis is not trusted")
    if isinstance(error, redis.exceptions.RedisClusterException):
        if isinstance(error.__cause__, redis.RedisError):
            return explain(error.__cause__)
        return StoreError("no Redis cluster at that address serves our keys")
    reasons = (reason for kind, reason in _REASONS if isinstance(error, kind))
    return StoreError(next(reasons, "the connection to Redis failed"))


def _settings(timeout: float, options: dict[str, Any]) -> dict[str, Any]:
    never = Retry(NoBackoff(), 0)  # A write whose answer was lost may have happened.
    return {
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "retry": never,
        "protocol": 2,
        **options,
    }


class Primary:
    """One server. Its pool makes new connections after a fork, and replaces idle ones that were closed."""

    can_move = False
    address: Address | None = None
    """Where a primary that can move was last found."""

    def __init__(self, address: Address, timeout: float, options: dict[str, Any]) -> None:
        self._client: Any = redis.Redis(*address, **_settings(timeout, options))

    def prefix(self, namespace: str) -> str:
        return f"mcp:{namespace}:"

    def client(self) -> Any:
        return self._client

    def locate(self) -> None:
        """Ask where the primary is now."""

    def execute(self, commands: Sequence[Command]) -> list[Any]:
        """The reply to each, or its error, in one round trip."""
        pipe = self.client().pipeline(transaction=False)
        for command in commands:
            pipe.execute_command(*command)
        replies: list[Any] = pipe.execute(raise_on_error=False)
        if any(isinstance(reply, redis.ReadOnlyError) for reply in replies):
            self.close()  # After a failover, the name leads to another machine.
        return replies

    def values(self, keys: Iterable[bytes]) -> list[bytes]:
        """Those that are still there."""
        replies = self.execute([("GET", key) for key in keys])
        if error := next((reply for reply in replies if isinstance(reply, Exception)), None):
            raise error
        return [reply for reply in replies if reply is not None]

    def keys(self, pattern: str) -> set[bytes]:
        return set(self._client.scan_iter(match=pattern, count=2000))

    def close(self) -> None:
        self._client.connection_pool.disconnect(inuse_connections=False)


class SentinelPrimary(Primary):
    """The server that the sentinels name. Each new connection asks them."""

    can_move = True

    def __init__(
        self,
        sentinels: Sequence[Address],
        service: str,
        timeout: float,
        options: dict[str, Any],
        sentinel_options: dict[str, Any],
    ) -> None:
        watchers: Any = Sentinel(sentinels, sentinel_kwargs=_settings(timeout, sentinel_options))
        self._sentinels = list(watchers.sentinels)
        self._client = watchers.master_for(service, **_settings(timeout, options))

    def locate(self) -> None:
        self.address = self._client.connection_pool.get_master_address()  # This drops outdated connections.

    def close(self) -> None:
        for client in (self._client, *self._sentinels):
            client.connection_pool.disconnect(inuse_connections=False)


class ClusterPrimary(Primary):
    """The node that has the namespace's slot.

    One slot for all keys keeps requests in order. They go through the node's own pipeline, since the
    cluster's sends a command again when its answer is lost.
    """

    can_move = True

    def __init__(self, nodes: Sequence[Address], timeout: float, options: dict[str, Any]) -> None:
        self._nodes = nodes
        self._settings = _settings(timeout, options)
        self._client = None
        self._key = ""

    def prefix(self, namespace: str) -> str:
        self._key = f"mcp:{{{namespace}}}:"
        return self._key

    def client(self) -> Any:
        cluster = self._cluster()
        return cluster.get_redis_connection(cluster.get_node_from_key(self._key))

    def locate(self) -> None:
        cluster = self._cluster()
        cluster.nodes_manager.initialize()
        node = cluster.get_node_from_key(self._key)
        self.address = node.host, node.port

    def execute(self, commands: Sequence[Command]) -> list[Any]:
        """A command that is redirected while the slot moves has not run, so the cluster's client sends it on.

        Messages go last, so that none overtakes a redirected write that it tells of.
        """
        replies: dict[int, Any] = {}
        for messages in (False, True):
            run = {at: command for at, command in enumerate(commands) if _publishes(command) == messages}
            for at, reply in zip(run, super().execute(list(run.values())), strict=True):
                replies[at] = self._follow(run[at]) if isinstance(reply, redis.exceptions.AskError) else reply
        return [replies[at] for at in range(len(commands))]

    def keys(self, pattern: str) -> set[bytes]:
        return set(self._cluster().scan_iter(match=pattern, count=2000))  # A moving slot is on two nodes.

    def close(self) -> None:
        for node in self._client.get_nodes() if self._client else ():
            if node.redis_connection is not None:
                node.redis_connection.connection_pool.disconnect(inuse_connections=False)

    def _cluster(self) -> Any:
        """Made on first use, since that connects, and a replica can start while its store is down."""
        if self._client is None:
            nodes = [ClusterNode(*address) for address in self._nodes]  # type: ignore[no-untyped-call]
            self._client = RedisCluster(
                startup_nodes=nodes,
                require_full_coverage=False,
                dynamic_startup_nodes=False,
                **self._settings,
            )
        return self._client

    def _follow(self, command: Command) -> Any:
        try:
            return self._client.execute_command(*command)
        except FAILURES as error:
            return error


def _publishes(command: Command) -> bool:
    return command[0] == "PUBLISH" or (command[0] == "EVAL" and "PUBLISH" in command[1])
