"""A user's function, fitted to a method: how it is called, and how its value becomes a result."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias

from mcp_core import InputRequired, ProtocolError, ResourceNotFound, ServerCall, ToolError
from mcp_core.errors import INVALID_PARAMS
from mcp_core.wire.codec import Object, member

from .context import BlockingContext, Context
from .job import Job
from .returns import as_text, is_model, prompt_result, resource_result, tool_result, written
from .typed import Edit, Formats, Signature, edited, is_async, is_coroutine_function, signature_of, to_json

Suggestions: TypeAlias = Iterable[Any] | Callable[..., Any]
"""Values to offer by prefix, or a function of the text so far and, if it likes, the other arguments."""


class Handler:
    """An extension's method: its function takes the params as a dict, and returns the result as one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.signature = Signature(function, (Context, BlockingContext))
        self.is_async, self.wraps_async = self.signature.is_async, self.signature.wraps_async
        # A plain wrapper runs in a thread, but the async function inside it awaits its context.
        self._context = Context if self.wraps_async else BlockingContext

    def choose(self, call: ServerCall) -> "Handler":
        return self

    def invoke(self, job: Job) -> Any:
        """The function's value, or for an async function its coroutine."""
        arguments, parameter = self._bind(job.call), self.signature.context_parameter
        if parameter is not None:
            arguments = {**arguments, parameter: self._context(job)}
        try:
            return self.function(**arguments)
        except BaseException as error:
            job.exit_if_forked(error)  # In a child, no event loop waits for this thread.
            raise

    def finish(self, value: Any, job: Job) -> Object | InputRequired:
        return job.suspend(value) if isinstance(value, InputRequired) else self._result(value, job.call)

    def _bind(self, call: ServerCall) -> Object:
        params = {key: value for key, value in call.params.items() if key != "_meta"}
        return {parameter.name: params for parameter in self.signature.parameters[:1]}

    def _result(self, value: Any, call: ServerCall) -> Object:
        result: Object = {} if value is None else to_json(value)
        return result


class ToolHandler(Handler):
    """Calls a tool's function with its arguments, and makes a tool result of its value."""

    def __init__(
        self, function: Callable[..., Any], output_schema: Object | Edit | Literal[False] | None
    ) -> None:
        super().__init__(function)
        self.output_schema: Object | None = None
        self._structure: Callable[[Any], Any] = self.signature.structure
        self._judge = None
        if output_schema is None or callable(output_schema):
            self.output_schema, self._judge = self.signature.output_schema, self.signature.judge_result
            if output_schema is not None and self.output_schema is not None:
                self.output_schema = edited(self.output_schema, output_schema)
        elif output_schema is not False:
            self.output_schema, self._structure = output_schema, lambda plain: plain
        formats = Formats(self.output_schema or {})
        self._formats = formats if formats.needed else None

    def _bind(self, call: ServerCall) -> Object:
        try:
            return self.signature.bind(call.arguments)
        except ValueError as error:
            raise ToolError(f"Invalid arguments: {error}") from None

    def _result(self, value: Any, call: ServerCall) -> Object:
        if self.output_schema is None:
            return (
                {"content": [{"type": "text", "text": value}]} if type(value) is str else tool_result(value)
            )
        if is_model(value):
            return tool_result(value)
        plain, text = written(value if self._judge is None else self._judge(value))
        structured = self._structure(plain)
        if self._formats is not None:
            structured = self._formats.write(structured)
        elif type(plain) is not str:  # The text is its JSON, so the response need not encode it again.
            call.encoded = structured, (text if structured is plain else f'{{"result":{text}}}').encode()
        return {"content": [{"type": "text", "text": text}], "structuredContent": structured}


class AppToolHandler(ToolHandler):
    """A tool with a view, whose result must also serve a host that shows none."""

    def _result(self, value: Any, call: ServerCall) -> Object:
        from mcp_core.extensions.apps.tools import with_text

        return with_text(super()._result(value, call))


class PromptHandler(Handler):
    """Calls a prompt's function with its arguments, and makes messages of its value."""

    def _bind(self, call: ServerCall) -> Object:
        try:
            return self.signature.bind_text(call.arguments)
        except ValueError as error:
            raise ProtocolError(INVALID_PARAMS, f"Invalid arguments: {error}") from None

    def _result(self, value: Any, call: ServerCall) -> Object:
        return prompt_result(value, call.entry.item.get("description") if call.entry else None)


class ResourceHandler(Handler):
    """Calls a resource's function with the URI's variables, and makes contents of its value."""

    def __init__(
        self, function: Callable[..., Any], mime_type: str | None, meta: Object | None, cache_hints: Object
    ) -> None:
        super().__init__(function)
        self._mime_type = mime_type
        self._meta = meta
        self._cache_hints = cache_hints

    def _bind(self, call: ServerCall) -> Object:
        try:
            return self.signature.bind_text(call.arguments)
        except ValueError:
            raise ResourceNotFound(call.params["uri"]) from None

    def _result(self, value: Any, call: ServerCall) -> Object:
        if value is None:
            raise ResourceNotFound(call.params["uri"])
        return {
            **self._cache_hints,
            **resource_result(value, call.params["uri"], self._mime_type, self._meta),
        }


class Completer:
    """Completes the arguments of a prompt or template.

    One with a fixed set of values is completed from that set.
    """

    def __init__(self, signature: Signature, given: Mapping[str, Suggestions]) -> None:
        fields = signature.input_schema.get("properties", {})
        if unknown := given.keys() - fields.keys():
            raise TypeError(f"complete names {', '.join(sorted(unknown))}, which the function does not take")
        sources = {name: _choices(field) for name, field in fields.items()} | dict(given)
        self.suggesters = {name: _Suggester(source) for name, source in sources.items()}
        self.is_async = any(suggester.is_async for suggester in self.suggesters.values())

    def choose(self, call: ServerCall) -> "_Suggester":
        return self.suggesters.get(call.params["argument"]["name"]) or _Suggester(())


class _Suggester:
    """Completes one argument, from a fixed list of values or from a function."""

    def __init__(self, source: Suggestions) -> None:
        self.function: Callable[..., Any] = source if callable(source) else _by_prefix(source)
        self.is_async, self.wraps_async = is_coroutine_function(self.function), is_async(self.function)
        self._arity = min(len(signature_of(self.function).parameters), 2)

    def invoke(self, job: Job) -> Any:
        params = job.call.params
        given = (params["argument"]["value"], member(params, "context", "arguments") or {})
        return self.function(*given[: self._arity])

    def finish(self, value: Any, job: Job) -> Object:
        return {
            "completion": value.to_wire() if is_model(value) else {"values": list(map(as_text, value or ()))}
        }


def _by_prefix(source: Iterable[Any]) -> Callable[[str], list[str]]:
    values = list(map(as_text, source))
    return lambda text: [value for value in values if value.casefold().startswith(text.casefold())]


def _choices(field: Any) -> list[str]:
    options = [field, *(member(field, "anyOf") or ())]
    return [
        as_text(value) for option in options for value in member(option, "enum") or () if value is not None
    ]
