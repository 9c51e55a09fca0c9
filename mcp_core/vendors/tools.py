"""One list of tools as a model sees it, the way back from the model's call, and the call's result."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from ..errors import INVALID_PARAMS, Misuse, ProtocolError
from ..extensions.apps import for_model
from ..models.content import TextContent
from ..models.tools import CallToolResult, Tool
from ..text import excerpt
from ..wire.codec import Object, decode
from .forms import FORMS, Answer, Vendor
from .parameters import Parameters
from .parts import fit, parts_of


@attrs.frozen
class ModelInput:
    """A tool's result for a model: `item` goes into the next request, and `cut` says what it lacks."""

    item: Object
    cut: tuple[str, ...]


class ModelTools:
    """Tools in one vendor's form. `definitions` is the value for a request's `tools`.

    `openai` is the Responses API, and `openai-chat` is Chat Completions. Tools and results may be typed or
    in wire form. A result keeps at most `max_characters` of text and `max_bytes` of media. Few models take
    sound, so it is passed on only with `audio`. A tool that is meant only for an app's view is left out.
    """

    definitions: list[Object]

    def __init__(
        self,
        tools: Iterable[Tool | Object],
        vendor: Vendor,
        *,
        max_characters: int = 100_000,
        max_bytes: int = 3_750_000,
        audio: bool = False,
    ) -> None:
        if vendor not in FORMS:
            raise Misuse(f"the vendor must be one of {', '.join(FORMS)}")
        if max_characters < 0 or max_bytes < 0:
            raise Misuse("max_characters and max_bytes cannot be negative")
        self._form = form = FORMS[vendor]
        self._sizes = max_characters, max_bytes
        self._media = [kind for kind in form.media if audio or not kind.startswith("audio/")]
        typed = (tool if isinstance(tool, Tool) else Tool.from_wire(tool) for tool in tools)
        by_name = {tool.name: tool for tool in typed if for_model(tool)}
        self._own_names: dict[str, tuple[str, dict[str, str]]] = {}
        declared = []
        for name, stand_in in form.tool_names.stand_ins(by_name).items():
            tool = by_name[name]
            parameters = Parameters(tool.input_schema, form.parameter_names, lone_refs=form.lone_refs)
            self._own_names[stand_in] = name, parameters.own_names
            description = (tool.description or tool.title or name).encode(errors="replace").decode()
            declared.append({"name": stand_in, "description": description, "parameters": parameters.schema})
        self.definitions = form.tools(declared)

    def call(self, name: str, arguments: Mapping[str, Any] | str | None) -> tuple[str, Object]:
        """The name and arguments for `call_tool`, from the model's. Its arguments may be JSON text.

        Raises `ProtocolError` for a tool that is not in this list, and for arguments that are no object.
        """
        if name not in self._own_names:
            raise ProtocolError(INVALID_PARAMS, f"Unknown tool: {excerpt(name)}")
        try:
            given = decode(arguments.encode().strip() or b"{}") if isinstance(arguments, str) else arguments
        except ValueError as error:
            raise ProtocolError(INVALID_PARAMS, f"The arguments are not JSON: {error}") from None
        if not isinstance(given, Mapping | None):
            raise ProtocolError(INVALID_PARAMS, "The arguments must be a JSON object")
        own, parameters = self._own_names[name]
        return own, {parameters.get(key, key): value for key, value in (given or {}).items()}

    def result(
        self, name: str, call_id: str | None, outcome: CallToolResult | Object | Exception
    ) -> ModelInput:
        """The answer to the model's call of this name and id. An exception is told to it as an error."""
        if isinstance(outcome, Exception):
            outcome = CallToolResult([TextContent(str(outcome) or type(outcome).__name__)], is_error=True)
        elif not isinstance(outcome, CallToolResult):
            outcome = CallToolResult.from_wire(outcome)
        parts, cut = fit(parts_of(outcome), self._media, *self._sizes)
        return ModelInput(self._form.result(Answer(call_id, name, parts, bool(outcome.is_error))), tuple(cut))
