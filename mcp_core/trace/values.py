"""The arguments of an input as JSON, and back. Whatever JSON lacks is an object with the key `$`."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import attrs

from .. import errors
from ..limits import Limits
from ..principal import Principal
from ..protocol.extensions import Extension
from ..protocol.lists import KINDS, Kind, list_kind
from ..server.entry import Entry
from ..server.providers import Provided
from ..server.rounds import InputRequired
from ..wire.codec import Object, decode, encode
from ..wire.envelope import Malformed
from .names import NAMED, Names

OPAQUE = {"$": "opaque"}
"""Something of the driver's, which the core passes on or refuses without looking inside."""

_ERRORS = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, errors.McpError)
}
_ERROR_FIELDS = ("code", "message", "data", "url", "elicitation_id", "status", "body", "retry_after")
_PLAIN: dict[str, Any] = {
    kind.__name__: kind for kind in (InputRequired, Provided, Malformed, Limits, Extension)
}
# A recorded entry has already passed its own limits, so a replay must not refuse it under the defaults.
_ROOMY = Limits(message_bytes=sys.maxsize, nesting=1000, schema_nodes=sys.maxsize)


def write(value: Any, names: Names) -> Any:
    kind = type(value)
    if value is None or kind is str or kind is int or kind is bool:
        return value
    if isinstance(value, dict):
        return {_key(key): write(member, names) for key, member in value.items()}
    if isinstance(value, list):
        return [write(member, names) for member in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"$": "float", "value": str(float(value))}
    if isinstance(value, NAMED):
        return {"$": "name", "name": names.of(value)}
    fields = _fields(value)
    if fields is not None:
        return {key: write(member, names) for key, member in fields.items()}
    try:
        return decode(encode(value))
    except ValueError:
        return OPAQUE


def read(value: Any, things: Mapping[str, Any]) -> Any:
    if type(value) is list:
        return [read(member, things) for member in value]
    if type(value) is not dict:
        return value
    fields = {key: read(member, things) for key, member in value.items()}
    match fields.pop("$", None):
        case None:
            return {key[1:] if _is_dollars(key) else key: member for key, member in fields.items()}
        case "tuple":
            return tuple(fields["items"])
        case "float":
            return float(fields["value"])
        case "bytes":
            return fields["text"].encode("utf-8", "surrogateescape")
        case "name":
            return things[fields["name"]]
        case "opaque":
            return object()
        case "Entry":
            return Entry(**fields, limits=_ROOMY)
        case "Kind":
            return list_kind(**fields)
        case "Principal":
            return Principal(**{**fields, "scopes": frozenset(fields["scopes"])})
        case str(name) if name in _PLAIN:
            known = attrs.fields_dict(_PLAIN[name])
            return _PLAIN[name](**{key: member for key, member in fields.items() if key in known})
        case name:
            error = _ERRORS[name].__new__(_ERRORS[name])
            error.args = (fields.pop("text"),)
            vars(error).update({key: fields[key] for key in _ERROR_FIELDS if key in fields})
            return error


def listed(value: Any) -> Any:
    """An argument that may be any iterable, as a list, since recording it would use an iterator up."""
    if isinstance(value, str | bytes | dict | list) or not hasattr(value, "__iter__"):
        return value
    return sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)


def _key(key: Any) -> str:
    text: str = key if type(key) is str else next(iter(decode(encode({key: 0}))))
    return f"${text}" if _is_dollars(text) else text


def _is_dollars(key: str) -> bool:
    """A payload's key that is nothing but `$` signs is written with one more."""
    return key.endswith("$") and not key.strip("$")


def _fields(value: Any) -> Object | None:
    match value:
        case tuple():
            return {"$": "tuple", "items": list(value)}
        case bytes():
            return {"$": "bytes", "text": value.decode("utf-8", "surrogateescape")}
        case InputRequired() | Provided() | Malformed() | Limits():
            name = next(name for name, kind in _PLAIN.items() if isinstance(value, kind))
            return {"$": name, **attrs.asdict(value, recurse=False)}
        case Extension():
            targets = dict.fromkeys(value.methods, True)
            return {"$": "Extension", **attrs.asdict(value, recurse=False), "methods": targets}
        case Kind():
            return {"$": "Kind", **attrs.asdict(value, filter=lambda field, _: field.name != "topic")}
        case Principal():  # The claims are the token's, and the core does not read them.
            who = {"subject": value.subject, "issuer": value.issuer, "client_id": value.client_id}
            return {"$": "Principal", **who, "scopes": sorted(value.scopes), "expires_at": value.expires_at}
        case Entry():
            return {
                "$": "Entry",
                "kind": value.kind.name if value.kind.name in KINDS else value.kind,
                "item": value.item,
                "target": value.target is not None or None,
                "completer": value.completer is not None or None,
                "ask_first": value.ask_first,
                "scopes": list(value.scopes),
                "checked": value.checked,
                "convert": value.mender is not None and value.mender.convert,
                "ignore_unknown": value.mender is not None and value.mender.ignore_unknown,
                "accepts": value.accepts,
                "rank": value.rank,
                "timeout": value.timeout,
            }
        case errors.McpError():
            name = next(kind.__name__ for kind in type(value).__mro__ if kind in _ERRORS.values())
            own = {key: vars(value)[key] for key in _ERROR_FIELDS if key in vars(value)}
            return {"$": name, "text": str(value), **own}
    return None
