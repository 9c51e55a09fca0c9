"""Puts a server's questions to the person at the terminal, and declines them when there is none."""

from __future__ import annotations

import os
import sys
import urllib.parse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import anyio

from mcp_core.text import printable
from mcp_core.wire.codec import Object

from ..aio.loop import Loop
from ..aio.streams import in_daemon_thread
from .fields import Field, fields_of, shown
from .output import one_line, plain, remark
from .reporter import Reporter

if TYPE_CHECKING:
    from mcp_core.models import ElicitRequestParams

_ACTIONS = {"yes": "accept", "no": "decline", "cancel": "cancel"}


class Interviewer:
    """Asks a server's elicitation questions at the terminal, one at a time."""

    def __init__(self, reporter: Reporter, server_name: Callable[[], object]) -> None:
        self._reporter = reporter
        self._server_name = server_name
        self._turn = anyio.Lock()

    async def ask(self, question: ElicitRequestParams) -> Object:
        if not all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr)):
            link = f" ({printable(question.url)})" if question.url else ""
            self._reporter.say(f"[declined] There is no terminal to ask: {one_line(question.message)}{link}")
            return {"action": "decline"}
        async with self._turn:
            with self._reporter.held():
                return await _put(question, one_line(self._server_name() or "The server"))


async def _put(question: ElicitRequestParams, asker: str) -> Object:
    remark(f"\n{asker} asks: {plain(question.message)}")
    try:
        if question.mode == "url":
            return await _visit(question.url or "")
        return await _fill(fields_of(question.requested_schema))
    except EOFError:
        return {"action": "cancel"}
    finally:
        remark("")


async def _visit(url: str) -> Object:
    """The URL is only shown, whole and with its host apart. Opening it is left to the person."""
    try:
        host = urllib.parse.urlsplit(url.replace("\\", "/")).hostname or ""  # As a browser reads it.
    except ValueError:
        host = ""
    remark(f"  URL:  {printable(url)}\n  Host: {printable(host) or 'none'}")
    if not host.isascii() or "xn--" in host:
        remark("  Warning: this host has international characters, which can imitate another name.")
    if not url.lower().startswith("https://"):
        remark("  Warning: this is not an HTTPS address.")
    remark("If you trust it, open it in your browser, and answer yes when you are done there.")
    return {"action": _ACTIONS[await _choose("Go on?", *_ACTIONS)]}


async def _fill(fields: list[Field]) -> Object:
    if not fields:
        return {"action": _ACTIONS[await _choose("Accept?", *_ACTIONS)]}
    values = {field.name: field.default for field in fields}
    choice = await _choose("Answer?", *_ACTIONS, default="yes")
    choice = "edit" if choice == "yes" else choice
    while choice == "edit":
        for field in fields:
            values[field.name] = await _value(field, values[field.name])
        content = {name: value for name, value in values.items() if value is not None}
        remark(
            "".join(
                f"\n  {each.title}: {shown(content[each.name])}" for each in fields if each.name in content
            )
        )
        choice = await _choose("Send this?", *_ACTIONS, "edit", default="yes")
    return {"action": "accept", "content": content} if choice == "yes" else {"action": _ACTIONS[choice]}


async def _value(field: Field, current: Any) -> Any:
    remark("\n".join(field.introduction()))
    while True:
        text = await _line(field.prompt(current))
        if not text.strip() and (current is not None or not field.required):
            return current
        try:
            if text.strip():
                return field.read(text)
            remark("  This one is required.")
        except ValueError as error:
            remark(f"  Not accepted: {error}.")


async def _choose(question: str, *words: str, default: str | None = None) -> str:
    """Any start of a word chooses it."""
    prompt = f"{question} ({'/'.join(words)}){f' [{default}]' if default else ''}: "
    while True:
        typed = (await _line(prompt)).strip().lower() or default
        for word in words:
            if typed and word.startswith(typed):
                return word


async def _line(prompt: str) -> str:
    """Waits without a thread where it can, so that a withdrawn question does not take the next line."""
    remark(prompt, end="")
    if sys.platform == "win32":
        line = await in_daemon_thread(Loop(), sys.stdin.readline)
    else:
        await anyio.wait_readable(sys.stdin.fileno())
        line = os.read(sys.stdin.fileno(), 65536).decode(sys.stdin.encoding, "replace")
    if not line:
        raise EOFError
    return line.rstrip("\r\n")
