"""Which methods are inputs. Every public method that takes `now` is one, without being listed."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from ..client.session import ClientSession
from ..server.hub import Hub
from ..server.session import ServerSession

_TIMELESS = ("set_extension", "set_method")


def _inputs(machine: type) -> dict[str, Callable[..., Any]]:
    return {
        name: method
        for name, method in vars(machine).items()
        if isinstance(method, FunctionType)
        and not name.startswith("_")
        and ("now" in method.__annotations__ or name in _TIMELESS)
    }


INPUTS: dict[type, dict[str, Callable[..., Any]]] = {
    machine: _inputs(machine) for machine in (ClientSession, Hub, ServerSession)
}
SETTINGS = ("extensions", "instructions", "methods")
"""The attributes of a hub that a driver may assign."""
