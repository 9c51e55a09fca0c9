"""Holds every change of a phase, state or status to its published table, however briefly it lasts."""

import contextlib
from unittest import mock

from mcp_core.client import call, detection
from mcp_core.client.lifecycle import STATES, Lifecycle
from mcp_core.gateway import backend, relay
from mcp_core.protocol.tasks import TRANSITIONS
from mcp_core.server.call import PHASES, ServerCall
from mcp_core.server.task_record import Record

TABLES = {
    "client/lifecycle.py": (Lifecycle, "state", STATES),
    "client/detection.py": (detection.Detection, "state", detection.STATES),
    "client/call.py": (call.Call, "state", call.STATES),
    "server/call.py": (ServerCall, "phase", PHASES),
    "protocol/tasks.py": (Record, "status", TRANSITIONS),
    "gateway/relay.py": (relay.Relay, "state", relay.STATES),
    "gateway/backend.py": (backend.Backend, "state", backend.STATES),
}
"""By the file of each table: the class that follows it, the field that holds the state, and the table."""


def _guard(field, table, taken):
    def set_attribute(self, name, value):
        if name == field and (old := getattr(self, name, value)) != value:
            assert value in table[old].values(), f"{type(self).__name__} went from {old} to {value}"
            taken.add((old, value))
        object.__setattr__(self, name, value)

    return set_attribute


@contextlib.contextmanager
def enforced():
    """Gives the set of transitions that were taken."""
    taken = set()
    with contextlib.ExitStack() as stack:
        for kind, field, table in TABLES.values():
            stack.enter_context(mock.patch.object(kind, "__setattr__", _guard(field, table, taken)))
        yield taken
