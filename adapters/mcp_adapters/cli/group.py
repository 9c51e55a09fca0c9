"""The commands as one program, and its exit status.

Each command is the `command` of the module of its name in `commands`, which is imported only when it is
used: a host waits for everything that `serve` imports.
"""

import importlib
import io
import sys
from collections.abc import Iterable, Sequence

import click

from .output import complain, sentence

_COMMANDS = (
    "demo",
    "list",
    "show",
    "call",
    "read",
    "prompt",
    "watch",
    "login",
    "logout",
    "serve",
    "run",
    "gateway",
    "access",
    "pins",
    "doctor",
    "replay",
)


class _Formatter(click.HelpFormatter):
    """On a narrow terminal, each description goes below its name and not beside it."""

    def write_dl(self, rows: Iterable[tuple[str, str]], col_max: int = 30, col_spacing: int = 2) -> None:
        rows = list(rows)
        room = self.width - min(max(len(name) for name, _ in rows), col_max)
        super().write_dl(rows, col_max if room >= 38 else 1, col_spacing)


class _Context(click.Context):
    formatter_class = _Formatter


class _Commands(click.Group):
    """A group that imports each command only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__package__}.commands.{cmd_name}").command
        command.context_class = _Context
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. The commands are {', '.join(_COMMANDS)}.")
        return super().resolve_command(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mcp-sansio")
def group() -> None:
    """Use and run Model Context Protocol servers.

    TARGET is a URL, a Python file or one quoted command line. Or leave it out, and end with -- and a command.
    Results go to standard output, and everything else to standard error. The exit status is 0 for success,
    1 for failure and 2 for wrong usage.
    """


def run(args: Sequence[str] | None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int | None = group.main(args, "mcp-sansio", standalone_mode=False)
    except click.UsageError as error:
        error.show()
        status = 2
    except (click.Abort, KeyboardInterrupt):
        complain("interrupted")
        status = 1
    except Exception as error:
        complain(sentence(error))
        status = 1
    return status or 0
