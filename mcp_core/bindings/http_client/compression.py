"""Decodes a response's `Content-Encoding` (RFC 9110, section 8.4).

We ask for none, but some servers and proxies compress whatever was asked for.
"""

import zlib
from collections.abc import Iterator

from ...errors import BadResponse
from ...text import excerpt
from ..headers import Headers

_READABLE = ("gzip", "x-gzip", "deflate")
_UNREADABLE = ("br", "zstd", "compress")
_PIECE = 64 * 1024


def codings(headers: Headers) -> list[str]:
    """The compressions of a body. Other words in that header, such as `utf-8`, mean nothing."""
    named = map(str.strip, headers.get("content-encoding", "").lower().split(","))
    return [name for name in named if name in _READABLE or name in _UNREADABLE]


class Decompressor:
    """Gives a body in small pieces, so that its reader can stop before much has been expanded."""

    def __init__(self, codings: list[str]) -> None:
        self._coding = ", ".join(codings)
        self._zlib: zlib._Decompress | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Raises `BadResponse` for what cannot be decoded."""
        if data and self._coding not in _READABLE:
            raise BadResponse(
                f"the response is compressed with {excerpt(self._coding)}, which we do not read"
            )
        while data:
            if self._zlib is None or self._zlib.eof:  # A gzip body may be several members (RFC 1952).
                # Some servers' deflate lacks the zlib wrapper (RFC 9110, section 8.4.1.2).
                bare = self._coding == "deflate" and data[0] & 0x0F != zlib.DEFLATED
                self._zlib = zlib.decompressobj(-zlib.MAX_WBITS if bare else 32 + zlib.MAX_WBITS)
            try:
                while not self._zlib.eof and (piece := self._zlib.decompress(data, _PIECE)):
                    yield piece
                    data = self._zlib.unconsumed_tail
            except zlib.error:
                raise BadResponse(
                    f"the response is marked as {self._coding}, and is not valid as that"
                ) from None
            data = self._zlib.unused_data
