"""Runs a flow on the calling thread. Requests go through the core's own HTTP client, on a blocking socket."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from mcp_core import CallError, CallTimeout, Channel, ConnectionLost, Limits, McpError, Open
from mcp_core.bindings.http_client.fetch import Ending, HttpRequest, HttpResponse, Transfer
from mcp_core.bindings.http_client.pool import Pool
from mcp_core.limits import DEFAULT_LIMITS
from mcp_core.machine.agenda import Agenda
from mcp_core.oauth.client import AuthError, CredentialStoreError
from mcp_core.oauth.client.effects import Effect, Flow, Locked, Now, Random, Read, Write
from mcp_core.oauth.issuers import DOCUMENT_BYTES

from ...sockets import describe, dial, find_proxies

if TYPE_CHECKING:
    from ssl import SSLContext

    from .auth import Auth

_T = TypeVar("_T")


@attrs.frozen
class Network:
    """The TLS context, proxy and limits for a flow's requests."""

    tls: SSLContext | None = None
    proxy: str | bool = True
    limits: Limits = DEFAULT_LIMITS


class Run(contextlib.ExitStack):
    """One flow's run. What the flow opens is closed with it."""

    def __init__(self, auth: Auth, network: Network, cancelled: Callable[[], bool] = lambda: False) -> None:
        super().__init__()
        self.limits = network.limits
        self.cancelled = cancelled
        self.listener: Any = None
        self._auth = auth
        self._network = network

    def complete(self, flow: Flow[_T], *, locked: bool = False) -> _T:
        step: Callable[[Any], Effect] = flow.send
        value: Any = None
        while True:
            try:
                effect = step(value)
            except StopIteration as end:
                result: _T = end.value
                return result
            if not locked and self.cancelled():
                raise AuthError("the token is no longer needed")
            try:
                step, value = flow.send, self._perform(effect)
            except CallError as error:
                step, value = flow.throw, error

    def _perform(self, effect: Effect) -> Any:
        store = self._auth.store
        match effect:
            case HttpRequest():
                return self._exchange(effect)
            case Now():
                return time.time()
            case Random(size):
                return os.urandom(size)
            case Read(key):
                with _blaming_the_store():
                    return store.load(key)
            case Write(key, record):
                with _blaming_the_store():
                    return store.save(key, record)
            case Locked(key, flow):
                with contextlib.ExitStack() as held:
                    with _blaming_the_store():
                        held.enter_context(store.lock(key, 3 * self.limits.token_timeout))
                    return self.complete(flow, locked=True)
            case _:
                return self._auth._consult(effect, self)

    def _exchange(self, request: HttpRequest) -> HttpResponse:
        limits, agenda = attrs.evolve(self.limits, message_bytes=DOCUMENT_BYTES), Agenda()
        deadline = time.monotonic() + limits.token_timeout
        endings: list[Ending] = []
        try:
            pool = Pool(agenda, limits, find_proxies(request.url, self._network.proxy))
            pool.close()  # One connection for each request, and so for each redirect.
            Transfer(pool, limits, request, endings.append)
            while not endings:
                channel = next(action.channel for action in agenda.drain() if isinstance(action, Open))
                self._carry(channel, deadline)
        except TimeoutError:
            raise CallTimeout(
                f"no answer within the limit token_timeout, {limits.token_timeout:g} s"
            ) from None
        except OSError as error:
            raise ConnectionLost(describe(error)) from None
        if not isinstance(endings[0], HttpResponse):
            raise endings[0] or ConnectionLost("the response ended early")
        return endings[0]

    def _carry(self, channel: Channel, deadline: float) -> None:
        timeout = min(self.limits.connect_timeout, self.limits.token_timeout)
        with dial(channel.address, self._network.tls, timeout) as connection:
            channel.connection_made(now=0)
            while not channel.finished:
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                connection.settimeout(left)
                if data := channel.data_to_send(now=0):
                    connection.sendall(data)
                elif data := connection.recv(65536):
                    channel.receive_data(data, now=0)
                else:
                    channel.receive_eof(now=0)


@contextlib.contextmanager
def _blaming_the_store() -> Iterator[None]:
    try:
        yield
    except McpError:
        raise
    except TimeoutError:
        raise CredentialStoreError("the credential store stayed locked, or did not answer") from None
    except Exception as error:
        raise CredentialStoreError(f"the credential store failed with {type(error).__name__}") from error
