"""Hints on how to show something, and to whom."""

from typing import Literal

from attrs import define

from .base import Model, ModelError
from .common import Role


@define(repr=False)
class Annotations(Model):
    """Who something is for, and how much it matters, from 0 to 1."""

    audience: list[Role] | None = None
    priority: float | None = None
    last_modified: str | None = None


@define(repr=False)
class Icon(Model):
    """An icon. Only `https:` and `data:` URIs are allowed (2026-07-28, basic/index), so a list of icons with
    any other scheme is kept in `extra`.
    """

    src: str
    mime_type: str | None = None
    sizes: list[str] | None = None
    theme: Literal["light", "dark"] | None = None

    def _after_read(self) -> None:
        if not self.src[:8].lower().startswith(("https://", "data:")):
            raise ModelError("expected an https: or a data: URI", ("src",))
