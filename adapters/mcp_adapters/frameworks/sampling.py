"""A server's request for a model's reply, in the plain terms that every framework's models take."""

from collections.abc import Iterator

from mcp_core import ProtocolError
from mcp_core.errors import INVALID_PARAMS
from mcp_core.models import (
    CallToolResult,
    CreateMessageRequestParams,
    CreateMessageResult,
    TextContent,
    ToolResultContent,
    ToolUseContent,
)
from mcp_core.vendors.parts import Part, parts_of
from mcp_core.wire.codec import encode


def turns(question: CreateMessageRequestParams) -> Iterator[tuple[str, list[Part]]]:
    """Each message's role and parts. An assistant's parts are all text, as models' APIs require."""
    if question.tools:
        raise ProtocolError(INVALID_PARAMS, "This client's model takes no tools in sampling")
    for message in question.messages:
        parts: list[Part] = []
        for block in message.blocks:
            if isinstance(block, ToolUseContent | ToolResultContent):
                parts.append(encode(block.to_wire()).decode())
            else:
                parts += parts_of(CallToolResult([block]))
        if message.role != "user":
            parts = [part if isinstance(part, str) else f"[{part.mime_type}]" for part in parts]
        yield message.role, parts


def reply(text: str, model: str, *, cut_short: bool = False) -> CreateMessageResult:
    return CreateMessageResult("assistant", TextContent(text), model, "maxTokens" if cut_short else "endTurn")
