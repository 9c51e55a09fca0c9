"""How to reach a TARGET: the options of every command that has one, and the client that they make."""

import contextlib
import functools
import math
import os
import re
import shutil
import sys
from collections.abc import AsyncIterator, Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import anyio
import attrs
import click

from mcp_core import ConnectionLost, HttpError, Limits, Misuse, RemoteError
from mcp_core.bindings.urls import Url
from mcp_core.limits import DEFAULT_LIMITS
from mcp_core.protocol.log_levels import LEVELS
from mcp_core.revisions import REVISIONS

from ..aio.client import Client
from ..processes import Command
from ..server import Server
from .output import Failure
from .questions import Interviewer
from .reporter import Reporter
from .tracing import trace_option

if TYPE_CHECKING:
    from ..oauth.client import Auth

_URL = re.compile(r"\s*[A-Za-z][A-Za-z0-9+.-]*://")
_HEADER = re.compile(r"([-!#$%&'*+.^_`|~0-9A-Za-z]+):[ \t]*([!-~][\t -~]*)")
_CONFIGURED = "mcp_adapters.configured"
_COMMAND = "mcp_adapters.command"
_LEAST_START = 5.0
"""A short `--timeout` is meant for the call, and still leaves a server this long to start."""


@attrs.frozen(kw_only=True)
class Target:
    """The server that a command was pointed at, with the options for connecting to it."""

    address: str | Command | None = attrs.field(repr=False)
    config: str | None
    headers: dict[str, str] = attrs.field(repr=False)
    timeout: float
    roots: tuple[str, ...]
    revisions: tuple[str, ...]
    log_level: str
    trace: str | None
    reporter: Reporter

    @contextlib.asynccontextmanager
    async def connect(self, *, watching: bool = False) -> AsyncIterator[Client]:
        """A command that is not `watching` would never see a backend that starts late, so it waits longer."""
        start = max(self.timeout, _LEAST_START)
        limits = Limits(
            call_timeout=self.timeout,
            backend_wait=max(DEFAULT_LIMITS.backend_wait, 0 if watching else self.timeout / 2),
            start_timeout=start,
            probe_timeout=min(DEFAULT_LIMITS.probe_timeout, start / 2),
        )
        interviewer = Interviewer(self.reporter, lambda: client.server_info.get("name"))
        try:
            client: Client = Client(
                self.address or self._gateway(limits),
                headers=self.headers,
                auth=stored_login(self.address, self.headers),
                on_elicit=interviewer.ask,
                roots=self.roots,
                revisions=self.revisions or None,
                log_level=self.log_level,
                limits=limits,
                trace=self.trace,
            )
        except Misuse as error:
            raise click.UsageError(str(error)) from None
        with self.reporter.listening():
            try:
                with anyio.move_on_after(start) as waiting:
                    await client.connect()
            except RemoteError as error:
                raise Failure(f"the server refused to connect: {error}") from None
            except HttpError as error:
                if error.status == 401 and "authorization" not in map(str.lower, self.headers):
                    raise Failure(f"{error}; add --header 'Authorization: Bearer TOKEN'") from None
                raise
            except ConnectionLost as error:
                if str(error).endswith("status 0"):
                    raise Failure(f"{error} before it answered; does it call server.run()?") from None
                raise
            if waiting.cancelled_caught:
                raise Failure(f"the server did not answer within {start:g} s; is it an MCP server?")
            self.reporter.starting = False
            try:
                yield client
            finally:
                self.reporter.clear_progress()
                await client.close()

    def _gateway(self, limits: Limits) -> Server:
        from ..gateway import Gateway

        assert self.config is not None
        with self.reporter.listening():
            return Gateway(self.config, limits=limits)


class TargetCommand(click.Command):
    """A command that takes a TARGET.

    With `--config`, or a command after `--`, it takes none. Otherwise its TARGET may lack its quotes.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = args[: args.index("--")] if "--" in args else args
        ctx.meta[_CONFIGURED] = any(word.partition("=")[0] == "--config" for word in options)
        if ctx.meta[_CONFIGURED]:
            return super().parse_args(ctx, ["", *args])
        try:
            return super().parse_args(ctx, take_command(ctx, args))
        except click.UsageError as error:
            if len(args) < 2 or not shutil.which(args[0]) or isinstance(error, click.MissingParameter):
                raise
            hint = 'If TARGET is a command line, put all of it in quotes, as in "python server.py".'
            hint += "\nOr put it last, after --."
            raise click.UsageError(f"{error.format_message()}\n{hint}", ctx) from None


def take_command(ctx: click.Context, args: list[str]) -> list[str]:
    """If the arguments end with `--` and a command, keep it for `parse_address` and leave TARGET blank."""
    at = args.index("--") if "--" in args else len(args)
    before, after = args[:at], args[at + 1 :]
    if not after or not _is_command(ctx.command, before, after):
        return list(args)
    if len(after) == 1:
        return [after[0], *before]
    ctx.meta[_COMMAND] = after
    return ["", *before]


def _is_command(command: click.Command, before: list[str], after: list[str]) -> bool:
    """`--` may also merely end the options, as in `call TARGET -- TOOL`."""
    options = [each for each in command.params if isinstance(each, click.Option)]
    valued = {name for each in options if not each.is_flag for name in each.opts}
    words = [word for last, word in pairwise(["", *before]) if word[:1] != "-" and last not in valued]
    others = [each for each in command.params if isinstance(each, click.Argument)][1:]
    starts_a_program = bool(shutil.which(after[0])) or os.path.isfile(after[0])
    if after[0].startswith("-"):
        return False
    if not words:
        one_word = after[0].split() == after[:1] and not _URL.match(after[0])
        return not any(each.required for each in others) and (starts_a_program or one_word)
    if _URL.match(words[0]):
        names_a_skill = words[0].endswith("/SKILL.md")
        return bool(others) and (others[0].name == "uri" or names_a_skill) and starts_a_program
    if words[0].split() != words[:1] or os.path.isfile(words[0]):
        return False
    return starts_a_program or not shutil.which(words[0])


def stored_login(address: str | Command | None, headers: dict[str, str]) -> "Auth | None":
    """What `login` stored, unless the user has given credentials of their own."""
    if not isinstance(address, str) or "authorization" in map(str.lower, headers):
        return None
    from ..oauth.client import FileCredentials, OAuth

    has_password = Url.parse(address).credentials is not None
    return None if has_password else OAuth(store=FileCredentials(), interactive=False)


def seconds(ctx: click.Context, param: click.Parameter, value: float) -> float:
    if not 0 < value < math.inf:
        raise click.BadParameter("it must be a number of seconds above zero")
    return value


def parse_address(ctx: click.Context, param: click.Parameter, value: str) -> str | Command | None:
    if ctx.meta.get(_CONFIGURED):
        return None
    if _URL.match(value):
        return value
    is_file = os.path.isfile(value)
    if is_file and value.endswith((".json", ".jsonc")):
        raise click.BadParameter("it is a URL or a command line; a host's configuration goes with --config")
    try:
        whole = is_file or _is_script(value)
        words = Command(ctx.meta.get(_COMMAND) or ([value] if whole else value)).args
    except Misuse as error:
        raise click.BadParameter(str(error)) from None
    if words[0].endswith(".py") and not (
        os.path.isfile(os.path.expanduser(words[0])) or shutil.which(words[0])
    ):
        raise Failure(f"there is no file {words[0]}")
    # With -P, a file in the working directory cannot stand in for a module that we import.
    python = [sys.executable, "-P", "-m", f"{__package__}.script"] if _is_script(words[0]) else []
    return Command([*python, *words], inherit_env=True)


def _is_script(word: str) -> bool:
    """Whether it is `FILE.py` or `FILE.py:NAME`. An executable that names its interpreter runs itself."""
    path = re.sub(r"(?<=\.py):\w+$", "", word)
    if not path.endswith(".py") or not os.path.isfile(path):
        return False
    if path != word or sys.platform == "win32" or not os.access(path, os.X_OK | os.R_OK):
        return True
    with open(path, "rb") as file:
        return file.read(2) != b"#!"


def _headers(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """A header is often a secret, so no error repeats any part of one."""
    headers: dict[str, str] = {}
    for value in values:
        found = _HEADER.fullmatch(value)
        if found is None:
            raise click.BadParameter("write it as 'Name: value', in quotes and in printable ASCII")
        if found[1].lower() in map(str.lower, headers):
            raise click.BadParameter("the same header is given twice")
        headers[found[1]] = found[2].rstrip()
    return headers


header_option = click.option(
    "--header",
    "headers",
    multiple=True,
    callback=_headers,
    metavar="'NAME: VALUE'",
    help="Send this header to a URL. Repeatable.",
)


def _roots(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    for value in values:
        if not value.startswith("file://") and not os.path.exists(os.path.expanduser(value)):
            raise click.BadParameter(f"{value!r} is neither a path that exists nor a file:// URI")
    return values


_PARAMETERS = (
    click.argument("address", metavar="TARGET", callback=parse_address),
    click.option("--config", metavar="FILE", help="In place of TARGET: all the servers in a host's file."),
    click.option("--json", "as_json", is_flag=True, help="Write JSON, as it is on the wire."),
    click.option(
        "--timeout",
        type=float,
        default=DEFAULT_LIMITS.call_timeout,
        show_default=True,
        callback=seconds,
        metavar="SECONDS",
        help="The longest silence to bear. Progress resets it.",
    ),
    click.option(
        "--root",
        "roots",
        multiple=True,
        callback=_roots,
        metavar="PATH",
        help="Offer the server this root. Repeatable.",
    ),
    click.option(
        "--revision",
        "revisions",
        multiple=True,
        type=click.Choice(list(REVISIONS)),
        metavar="DATE",
        help=f"Offer only this protocol revision: {', '.join(REVISIONS)}. Repeatable.",
    ),
    header_option,
    click.option(
        "--log-level",
        type=click.Choice(LEVELS, case_sensitive=False),
        default="info",
        show_default=True,
        metavar="LEVEL",
        help=f"The least severe logs to ask for: {', '.join(LEVELS)}.",
    ),
    trace_option,
    click.option("-q", "--quiet", is_flag=True, help="Keep logs and progress off standard error."),
)


def with_target(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command TARGET and its options. The function gets a `Target` first, and `as_json`."""

    @functools.wraps(function)
    def command(quiet: bool, **options: Any) -> None:
        ours = {name: options.pop(name) for name in attrs.fields_dict(Target) if name in options}
        target = Target(reporter=Reporter(quiet), **ours)
        if target.headers and not isinstance(target.address, str):
            raise click.UsageError("--header needs a TARGET that is a URL")
        function(target, **options)

    for parameter in reversed(_PARAMETERS):
        parameter(command)
    return command
