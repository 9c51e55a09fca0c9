"""A view, and the policy under which a host is to show it (SEP-1865, UI Resource Format)."""

import base64
import re
from collections.abc import Sequence
from typing import Any, Literal, Self, TypedDict, cast

import attrs

from mcp_core import Misuse

from .declaration import MIME_TYPE

_DOMAINS = {
    "connect_domains": "connectDomains",
    "resource_domains": "resourceDomains",
    "frame_domains": "frameDomains",
    "base_uri_domains": "baseUriDomains",
}
_OTHERS = {"domain": ("domain", str), "prefers_border": ("prefersBorder", bool)}
_PERMISSIONS = ("camera", "microphone", "geolocation", "clipboardWrite")
_SOURCE = re.compile(r"[^\s;,'\"]+")
"""A host pastes each into a Content-Security-Policy, where these characters would begin something else."""


class Policy(TypedDict, total=False):
    """What a view may do. By default it reaches no other origin, and has no permission."""

    connect_domains: Sequence[str]
    """The origins that it may fetch from, or open a WebSocket to."""
    resource_domains: Sequence[str]
    """The origins of its scripts, styles, images, fonts and media."""
    frame_domains: Sequence[str]
    base_uri_domains: Sequence[str]
    permissions: Sequence[Literal["camera", "microphone", "geolocation", "clipboardWrite"]]
    domain: str
    """An origin of its own, in the form that its host lays down."""
    prefers_border: bool


@attrs.frozen
class AppView:
    """A view as its server gave it. The host shows `html` in a sandbox, and holds it to `policy`."""

    uri: str
    html: str = attrs.field(repr=False)
    policy: Policy

    @classmethod
    def from_result(cls, uri: str, result: dict[str, Any]) -> Self:
        """Read the result of `resources/read`. Raises `ValueError` if it is no view, or its policy is bad."""
        contents = result.get("contents")
        for part in contents if isinstance(contents, list) else ():
            if isinstance(part, dict) and str(part.get("mimeType")).replace(" ", "").startswith(MIME_TYPE):
                return cls(uri, _html(part), _policy(part))
        raise ValueError(f"the view {uri!r:.200} has no contents of the type {MIME_TYPE}")


def view_meta(uri: str, policy: Policy) -> dict[str, Any]:
    """The `_meta` of the view with this URI, for its listing and its contents. Raises `Misuse`."""
    check_uri(uri)
    given: dict[str, Any] = {**policy}
    try:
        ui = {
            "csp": {wire: _sources(key, given.pop(key)) for key, wire in _DOMAINS.items() if key in given},
            "permissions": {name: {} for name in _sources("permissions", given.pop("permissions", []))},
            **{wire: given.pop(key) for key, (wire, _) in _OTHERS.items() if key in given},
        }
    except ValueError as error:
        raise Misuse(str(error)) from None
    for key in given:
        raise Misuse(f"a view's policy has no {key}; it has {', '.join(Policy.__annotations__)}")
    for name in ui["permissions"].keys() - _PERMISSIONS:
        raise Misuse(f"a view has no permission {name}; there are {', '.join(_PERMISSIONS)}")
    return {"ui": {key: value for key, value in ui.items() if value != {}}}


def check_uri(uri: str) -> str:
    if not isinstance(uri, str) or not uri.startswith("ui://"):
        raise Misuse(f"a view's URI starts with ui://, and {uri!r} does not")
    return uri


def _html(part: dict[str, Any]) -> str:
    match part:
        case {"text": str(text)}:
            return text
        case {"blob": str(blob)}:
            return base64.b64decode(blob).decode("utf-8-sig")
    raise ValueError("the view has neither text nor a blob")


def _policy(part: dict[str, Any]) -> Policy:
    ui = _object(_object(part, "_meta"), "ui")
    csp = _object(ui, "csp")
    policy: Any = {key: _sources(wire, csp[wire]) for key, wire in _DOMAINS.items() if csp.get(wire)}
    if wanted := [name for name in _PERMISSIONS if isinstance(_object(ui, "permissions").get(name), dict)]:
        policy["permissions"] = wanted
    policy |= {key: ui[wire] for key, (wire, kind) in _OTHERS.items() if isinstance(ui.get(wire), kind)}
    return cast(Policy, policy)


def _object(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := parent.get(key), dict) else {}


def _sources(name: str, values: Any) -> list[str]:
    if not isinstance(values, list | tuple):
        raise ValueError(f"{name} must be a list, not {values!r:.80}")
    for value in values:
        if not isinstance(value, str) or not _SOURCE.fullmatch(value):
            raise ValueError(f"each of {name} is one word, with no quotes or separators, not {value!r:.80}")
    return list(values)
