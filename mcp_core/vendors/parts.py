"""A tool's result as the text and media that a model can take, within a size."""

from collections.abc import Collection, Iterator
from typing import Any, TypeAlias

import attrs

from ..models.content import (
    AudioContent,
    BlobResourceContents,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
)
from ..models.tools import CallToolResult
from ..text import excerpt
from ..wire.codec import decode, encode

_SPELLINGS = {"image/jpg": "image/jpeg", "audio/mp3": "audio/mpeg", "audio/x-wav": "audio/wav"}
_MOST_MEDIA = 20
_MOST_NOTED = 5


@attrs.frozen
class Media:
    """An image, a sound or a document."""

    mime_type: str
    data: bytes = attrs.field(repr=False)


Part: TypeAlias = str | Media


def parts_of(result: CallToolResult) -> Iterator[Part]:
    for block in result.content:
        match block:
            case TextContent():
                yield block.text
            case ImageContent() | AudioContent():
                yield _media(block.mime_type, block.data)
            case ResourceLink():
                about = (block.title or block.name, block.mime_type, block.description)
                yield f"[Link to the resource {block.uri}: {'; '.join(filter(None, about))}]"
            case EmbeddedResource(resource=resource):
                yield f"[The resource {resource.uri}:]"
                if not isinstance(resource, BlobResourceContents):
                    yield resource.text
                elif _is_text((media := _media(resource.mime_type, resource.blob)).mime_type):
                    yield media.data.decode(errors="replace")
                else:
                    yield media
            case _:
                yield encode(block.block).decode()
    if result.structured_content is not None and not _repeats_the_text(result):
        yield encode(result.structured_content).decode()


def fit(
    parts: Iterator[Part], accepted: Collection[str], max_characters: int, max_bytes: int
) -> tuple[list[Part], list[str]]:
    """What fits, in order and with a last part that tells the model what does not; and what does not."""
    kept: list[Part] = []
    cut, characters, size, count = [], 0, 0, 0
    for part in parts:
        if isinstance(part, str):
            # Vendors refuse a blank text, and their SDKs cannot encode a lone surrogate.
            if (text := part[: max(max_characters - characters, 0)]).strip():
                kept.append(text.encode(errors="replace").decode())
            characters += len(part)
            continue
        what = f"{excerpt(part.mime_type, 60)} of {len(part.data):,} bytes"
        if part.mime_type not in accepted or not part.data:
            cut.append(f"{what}, which the model cannot take")
        elif size + len(part.data) > max_bytes or count >= _MOST_MEDIA:
            cut.append(f"{what}, over the limit of {_MOST_MEDIA} files or {max_bytes:,} bytes")
        else:
            kept.append(part)
            size, count = size + len(part.data), count + 1
    if characters > max_characters:
        cut.insert(0, f"the last {characters - max_characters:,} of {characters:,} characters of text")
    if cut:
        more = [f"and {len(cut) - _MOST_NOTED:,} more"] if len(cut) > _MOST_NOTED else []
        kept.append(f"[Left out: {'; '.join(cut[:_MOST_NOTED] + more)}.]")
    return kept or ["[The tool gave no content.]"], cut


def _media(mime_type: str | None, data: bytes) -> Media:
    plain = (mime_type or "application/octet-stream").partition(";")[0].strip().lower()
    return Media(_SPELLINGS.get(plain, plain), data)


def _is_text(mime_type: str) -> bool:
    return mime_type.startswith("text/") or mime_type.endswith(("/json", "+json", "/xml", "+xml", "/yaml"))


def _repeats_the_text(result: CallToolResult) -> bool:
    """A server should send structured content as text too (2026-07-28, server/tools).

    SDKs wrap a value that is no object as `result`, and may send a list as one text for each item.
    """
    texts = [block.text for block in result.content if isinstance(block, TextContent)]
    value = result.structured_content
    inner = value["result"] if type(value) is dict and value.keys() == {"result"} else value
    if any(_says(text, value) or _says(text, inner) for text in texts):
        return True
    return type(inner) is list and 0 < len(inner) == len(texts) and all(map(_says, texts, inner))


def _says(text: str, value: Any) -> bool:
    try:
        return bool(text == value or decode(text.encode()) == value)
    except ValueError:
        return False
