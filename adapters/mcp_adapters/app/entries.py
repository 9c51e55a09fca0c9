"""From a typed function and its options to an entry of the registry."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from mcp_core import Entry, Limits, Misuse
from mcp_core.protocol.uri_template import UriTemplate
from mcp_core.server.hub import cache_hints
from mcp_core.wire.codec import Object

from .handlers import Completer, Handler, PromptHandler, ResourceHandler, Suggestions, ToolHandler
from .typed import to_json

if TYPE_CHECKING:
    from mcp_core.models import Annotations, Icon, ToolAnnotations

_SPELLINGS = {
    "read_only_hint": "readOnlyHint",
    "destructive_hint": "destructiveHint",
    "idempotent_hint": "idempotentHint",
    "open_world_hint": "openWorldHint",
    "last_modified": "lastModified",
}


class _Options(TypedDict, total=False):
    """The options that tools, prompts and resources share."""

    name: str
    """By default the function's."""
    title: str
    description: str
    """By default from the docstring."""
    icons: Sequence[Icon | Object]
    meta: Object


class ToolOptions(_Options, total=False):
    """The keyword arguments of `Server.tool` and `Server.add_tool`."""

    annotations: ToolAnnotations | Object
    input_schema: Object
    """In place of the one made from the signature."""
    output_schema: Object
    scopes: Sequence[str]
    """What a caller's token must have, where the server is protected."""
    task: bool | Literal["required"]
    """Run as a task for clients that take tasks; `required` refuses the others."""
    ask_first: bool
    """Become a task only at `ctx.start_task()`, so that questions before it are part of the call.

    In 2025-11-25 a request that asks for a task gets one at once, and every question is inside it.
    """


class PromptOptions(_Options, total=False):
    """The keyword arguments of `Server.prompt` and `Server.add_prompt`."""

    complete: Mapping[str, Suggestions]


class ResourceOptions(PromptOptions, total=False):
    """The keyword arguments of `Server.resource` and `Server.add_resource`."""

    mime_type: str
    size: int
    annotations: Annotations | Object
    cache_ttl: float
    """For how many seconds a client may reuse what it has read."""
    cache_scope: Literal["public", "private"]


def tool_entry(function: Callable[..., Any], options: ToolOptions, limits: Limits) -> Entry:
    _check(options, ToolOptions)
    task, ask_first = options.get("task", False), options.get("ask_first", False)
    if task not in (False, True, "required") or (ask_first and not task):
        raise Misuse('task must be True, False or "required", and ask_first needs a task')
    handler = ToolHandler(function, options.get("output_schema"))
    item = _item(
        handler,
        options,
        inputSchema=options.get("input_schema") or handler.signature.input_schema,
        outputSchema=handler.output_schema,
        annotations=options.get("annotations"),
        execution={"taskSupport": "optional" if task is True else task} if task else None,
    )
    return Entry("tools", item, handler, ask_first=ask_first, scopes=options.get("scopes", ()), limits=limits)


def prompt_entry(function: Callable[..., Any], options: PromptOptions, limits: Limits) -> Entry:
    _check(options, PromptOptions)
    handler = PromptHandler(function)
    arguments = [
        _present(name=parameter.name, description=parameter.description, required=parameter.required)
        for parameter in handler.signature.parameters
    ]
    completer = Completer(handler.signature, options.get("complete", {}))
    return Entry(
        "prompts", _item(handler, options, arguments=arguments), handler, completer=completer, limits=limits
    )


def resource_entry(function: Callable[..., Any], uri: str, options: ResourceOptions, limits: Limits) -> Entry:
    _check(options, ResourceOptions)
    hints = cache_hints(options.get("cache_ttl", 0), options.get("cache_scope", "private"))
    given = {"ttlMs": "cache_ttl" in options, "cacheScope": "cache_scope" in options}
    handler = ResourceHandler(
        function, options.get("mime_type"), {k: v for k, v in hints.items() if given[k]}
    )
    variables = set(UriTemplate(uri).variables) if "{" in uri else set()
    parameters = handler.signature.parameters
    if unmatched := {p.name for p in parameters if p.required} - variables:
        raise Misuse(f"the function needs {', '.join(sorted(unmatched))}, which {uri!r} does not have")
    open_ended = handler.signature.input_schema.get("additionalProperties") is not False
    if (unmatched := variables - {p.name for p in parameters}) and not open_ended:
        raise Misuse(f"{uri!r} has {', '.join(sorted(unmatched))}, which the function does not take")
    item = _item(handler, options, mimeType=options.get("mime_type"), annotations=options.get("annotations"))
    if not variables:
        return Entry(
            "resources", {**item, **_present(uri=uri, size=options.get("size"))}, handler, limits=limits
        )
    completer = Completer(handler.signature, options.get("complete", {}))
    return Entry(
        "resourceTemplates", {**item, "uriTemplate": uri}, handler, completer=completer, limits=limits
    )


def _item(handler: Handler, options: _Options, **fields: Any) -> Object:
    function = getattr(handler.function, "func", handler.function)
    item: Object = to_json(
        _present(
            name=options.get("name", getattr(function, "__name__", type(function).__name__)),
            title=options.get("title"),
            description=options.get("description", handler.signature.description),
            **fields,
            icons=options.get("icons"),
            _meta=options.get("meta"),
        )
    )
    return item


def _present(**fields: Any) -> Object:
    return {name: value for name, value in fields.items() if value is not None}


def _check(options: Mapping[str, object], known: Any) -> None:
    if unknown := options.keys() - known.__optional_keys__:
        choices = ", ".join(sorted(known.__optional_keys__))
        raise TypeError(f"unknown option {', '.join(sorted(unknown))}; the options are {choices}")
    if isinstance(annotations := options.get("annotations"), Mapping):
        for key in annotations.keys() & _SPELLINGS.keys():  # Hosts would ignore a misspelt key.
            raise TypeError(f"a dict of annotations is in wire form: write {_SPELLINGS[key]}, not {key}")
