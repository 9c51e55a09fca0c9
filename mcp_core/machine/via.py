"""What a call knows of the HTTP request that carried it. The sessions pass it on and never look inside."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol


class Via(Protocol):
    """The HTTP request that carried a message. An `Exchange` is one."""

    headers: dict[str, str]
    """By name in lower case."""
    context: Any
    """The driver's own, such as the context variables that the request's handler should see."""
    lacking: tuple[str, ...]
    """The scopes of a provider's entry, if the token falls short. The binding could not know them before."""


class RequestHeaders(Mapping[str, str]):
    """A request's headers, read-only, by name in any letter case."""

    __slots__ = ("_headers",)

    def __init__(self, headers: dict[str, str]) -> None:
        self._headers = headers

    def __getitem__(self, name: str) -> str:
        return self._headers[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._headers)

    def __len__(self) -> int:
        return len(self._headers)

    def __repr__(self) -> str:
        return f"<RequestHeaders {sorted(self._headers)}>"  # The values may be secrets.
