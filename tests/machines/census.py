"""Finds what a machine still holds by walking its objects, so that a new table is covered unasked."""

import enum
import functools
import gc
import types
from collections import deque

from mcp_core import Call, Question, ServerCall, ServerSession

_TABLES = (dict, list, set, deque, bytearray)
_GLUE = (*_TABLES, tuple, functools.partial, types.MethodType, types.CellType)
# What was configured or agreed, and does not grow with traffic.
_SETTINGS = ("Registry", "Declaration", "Peer", "Revision", "Limits", "Kind")
_SETTING_FIELDS = ("Requests.meta", "HttpServer._methods")


def _ours(thing):
    module = type(thing).__module__
    inside = module.startswith("mcp_core") and not module.startswith("mcp_core.testing")
    return inside and type(thing).__name__ not in _SETTINGS and not isinstance(thing, enum.Enum | Exception)


def _fields(thing):
    slots = [name for kind in type(thing).__mro__ for name in getattr(kind, "__slots__", ())]
    names = [name for name in slots if not name.startswith("__")] + list(getattr(thing, "__dict__", ()))
    return [(f"{type(thing).__name__}.{name}", getattr(thing, name, None)) for name in names]


def _walk(*roots):
    """Each reachable thing, with the field through which it was reached and whether it is that field."""
    seen, queue = set(), deque(("", root, False) for root in roots)
    while queue:
        field, thing, direct = queue.popleft()
        if id(thing) in seen or field in _SETTING_FIELDS:
            continue
        seen.add(id(thing))
        yield field, thing, direct
        if isinstance(thing, types.FunctionType):
            queue.extend((field, cell, False) for cell in thing.__closure__ or ())
        elif _ours(thing):
            queue.extend((name, value, True) for name, value in _fields(thing))
        elif isinstance(thing, _GLUE):
            queue.extend((field, part, False) for part in gc.get_referents(thing))


def table_sizes(*roots):
    sizes = {}
    for field, thing, direct in _walk(*roots):
        if direct and isinstance(thing, _TABLES) and thing:
            sizes[field] = sizes.get(field, 0) + len(thing)
    return sizes


def leftovers(*roots):
    """Ended calls, questions and closed sessions that are still held. Ask only when all work is done."""
    return [
        f"{thing!r} in {field}"
        for field, thing, _ in _walk(*roots)
        if isinstance(thing, Call | Question)
        or (isinstance(thing, ServerCall) and thing.ended)
        or (isinstance(thing, ServerSession) and thing.closed)
    ]
