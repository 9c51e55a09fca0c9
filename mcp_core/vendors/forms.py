"""What each vendor's API calls a tool and a tool's result, and which names and media it takes."""

import base64
from collections.abc import Callable
from typing import Literal, TypeAlias

import attrs

from ..wire.codec import Object
from .names import NameRule
from .parts import Media, Part

Vendor: TypeAlias = Literal["openai", "openai-chat", "anthropic", "gemini"]

_PDF = "application/pdf"
_COMMON = ("image/png", "image/jpeg", "image/webp", _PDF)
_AUDIO = ("audio/wav", "audio/mpeg")


@attrs.frozen
class Answer:
    """One call's outcome, ready to be put in a vendor's form."""

    call_id: str | None
    name: str
    parts: list[Part]
    is_error: bool

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))


@attrs.frozen(kw_only=True)
class Form:
    """One API's way with tools."""

    tools: Callable[[list[Object]], list[Object]]
    """From each tool's `name`, `description` and `parameters` to the value of a request's `tools`."""
    result: Callable[[Answer], Object]
    media: tuple[str, ...] = ()
    tool_names: NameRule = attrs.field(default=NameRule("A-Za-z0-9_-", 64))
    parameter_names: NameRule | None = None
    lone_refs: bool = False
    """Only a description and a default may stand beside a `$ref`."""


def _base64(media: Media) -> str:
    return base64.b64encode(media.data).decode()


def _renamed(tool: Object, parameters: str) -> Object:
    return {parameters if key == "parameters" else key: value for key, value in tool.items()}


def _openai_part(part: Part) -> Object:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    url = f"data:{part.mime_type};base64,{_base64(part)}"
    if part.mime_type == _PDF:
        return {"type": "input_file", "filename": "resource.pdf", "file_data": url}
    kind = part.mime_type.partition("/")[0]
    return {"type": f"input_{kind}", f"{kind}_url": url}


def _marked(answer: Answer) -> Answer:
    """OpenAI's forms have no flag for an error, so the text says it."""
    return attrs.evolve(answer, parts=["The tool failed:", *answer.parts]) if answer.is_error else answer


def _openai_result(answer: Answer) -> Object:
    answer = _marked(answer)
    plain = all(isinstance(part, str) for part in answer.parts)
    output = answer.text if plain else [_openai_part(part) for part in answer.parts]
    return {"type": "function_call_output", "call_id": answer.call_id, "output": output}


def _chat_result(answer: Answer) -> Object:
    return {"role": "tool", "tool_call_id": answer.call_id, "content": _marked(answer).text}


def _anthropic_part(part: Part) -> Object:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.mime_type, "data": _base64(part)}
    return {"type": "document" if part.mime_type == _PDF else "image", "source": source}


def _anthropic_result(answer: Answer) -> Object:
    content = [_anthropic_part(part) for part in answer.parts]
    return {
        "type": "tool_result",
        "tool_use_id": answer.call_id,
        "content": content,
        "is_error": answer.is_error,
    }


def _gemini_tools(tools: list[Object]) -> list[Object]:
    # `parameters` takes only a subset of OpenAPI's schemas, with no references.
    declarations = [_renamed(tool, "parameters_json_schema") for tool in tools]
    return [{"function_declarations": declarations}] if tools else []


def _gemini_result(answer: Answer) -> Object:
    response: Object = {
        "name": answer.name,
        "response": {"error" if answer.is_error else "output": answer.text},
    }
    if answer.call_id is not None:
        response["id"] = answer.call_id
    if media := [part for part in answer.parts if isinstance(part, Media)]:
        response["parts"] = [{"inline_data": {"mime_type": m.mime_type, "data": _base64(m)}} for m in media]
    return {"function_response": response}


FORMS: dict[str, Form] = {
    "openai": Form(
        # Strict mode would make every optional parameter a required one.
        tools=lambda tools: [{"type": "function", **tool, "strict": False} for tool in tools],
        result=_openai_result,
        media=(*_COMMON, "image/gif", *_AUDIO),
    ),
    "openai-chat": Form(
        tools=lambda tools: [{"type": "function", "function": tool} for tool in tools], result=_chat_result
    ),
    "anthropic": Form(
        tools=lambda tools: [_renamed(tool, "input_schema") for tool in tools],
        result=_anthropic_result,
        media=(*_COMMON, "image/gif"),
        parameter_names=NameRule("A-Za-z0-9_.-", 64),
    ),
    "gemini": Form(
        tools=_gemini_tools,
        result=_gemini_result,
        media=(*_COMMON, *_AUDIO),
        tool_names=NameRule("A-Za-z0-9_.:-", 128, first="A-Za-z_"),
        parameter_names=NameRule("A-Za-z0-9_", 64, first="A-Za-z_"),
        lone_refs=True,
    ),
}
