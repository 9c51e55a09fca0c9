"""`mcp-sansio doctor`."""

import json
import math
import pathlib

import click
from click.core import ParameterSource

from mcp_core import Misuse
from mcp_core.revisions import REVISIONS
from mcp_core.wire.codec import Object

from ..arguments import parse_arguments
from ..listening import http_address
from ..output import Failure, remark, write, write_json
from ..stopping import run
from ..target import header_option, parse_address, seconds, stored_login, take_command

_FOR_HOSTS = {"http": "--http", "report": "--report"}
_FOR_SERVERS = {
    "target": "TARGET",
    "arguments": "ARGUMENTS_JSON",
    "wait": "--wait",
    "tool": "--call",
    "timeout": "--timeout",
    "revisions": "--revision",
    "headers": "--header",
}


class _Command(click.Command):
    """Its TARGET may come last, after `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, take_command(ctx, args))


@click.command("doctor", cls=_Command)
@click.argument("target", required=False)
@click.argument("arguments", metavar="[ARGUMENTS_JSON]", required=False)
@click.option("--json", "as_json", is_flag=True, help="Write the findings as JSON.")
@click.option("--wait", type=float, default=0, metavar="SECONDS", help="Watch while you change something.")
@click.option("--call", "tool", metavar="TOOL", help="Call this tool once, with ARGUMENTS_JSON.")
@click.option(
    "--timeout",
    type=float,
    default=15,
    show_default=True,
    callback=seconds,
    metavar="SECONDS",
    help="The longest silence to bear.",
)
@click.option(
    "--revision",
    "revisions",
    multiple=True,
    type=click.Choice(list(REVISIONS)),
    metavar="DATE",
    help="Examine only this protocol revision. Repeatable.",
)
@header_option
@click.option("--host", is_flag=True, help="Be a server that examines the host that it is added to.")
@click.option(
    "--http", callback=http_address, metavar="HOST:PORT", help="With --host: serve HTTP, not stdio."
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=pathlib.Path),
    metavar="FILE",
    help="With --host: keep the table in this file.",
)
@click.pass_context
def command(
    ctx: click.Context,
    target: str | None,
    arguments: str | None,
    as_json: bool,
    wait: float,
    tool: str | None,
    timeout: float,
    revisions: tuple[str, ...],
    headers: dict[str, str],
    host: bool,
    http: str | None,
    report: pathlib.Path | None,
) -> None:
    """Find out whether a server or a host is at fault.

    With TARGET, examine that server. No tool is called unless --call names one. The exit status is 1 if
    there is a fault, and 0 for warnings alone.
    """
    for name, spelling in (_FOR_SERVERS if host else _FOR_HOSTS).items():
        if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{spelling} {'does not go with' if host else 'needs'} --host")
    if host:
        _examine_hosts(http, report, as_json)
        return
    if target is None:
        raise click.UsageError("name a TARGET to examine a server, or pass --host to examine a host")
    if arguments is not None and tool is None:
        raise click.UsageError("ARGUMENTS_JSON needs --call; if TARGET is a command line, put it in quotes")
    if not 0 <= wait < math.inf:
        raise click.UsageError("--wait must be a number of seconds, zero or more")
    parameters = {parameter.name: parameter for parameter in ctx.command.params}
    address = parse_address(ctx, parameters["target"], target)
    call = None if tool is None else (tool, parse_arguments(ctx, parameters["arguments"], arguments or "{}"))
    if headers and not isinstance(address, str):
        raise click.UsageError("--header needs a TARGET that is a URL")
    found: Object = {}

    async def work() -> None:
        from ...doctor.server import examine

        assert address is not None
        try:
            auth = stored_login(address, headers)
            report = await examine(
                address,
                timeout=timeout,
                tell=remark,
                headers=headers,
                auth=auth,
                revisions=revisions or None,
                wait=wait,
                call=call,
            )
        except Misuse as error:
            raise click.UsageError(str(error)) from None
        found.update(report)

    run(work)
    if as_json:
        write_json(found)
    else:
        from ..doctor_report import render
        from ..screen import show

        show(render(found))
    ctx.exit(1 if found["faults"] else 0)


def _examine_hosts(http: str | None, path: pathlib.Path | None, as_json: bool) -> None:
    from mcp_core.doctor.host import as_markdown

    from ...doctor.host import HostDoctor

    if path is not None:
        try:
            path.open("a").close()
        except OSError as error:
            raise Failure(f"cannot write the report to {path}: {error.strerror}") from None
    render = (lambda report: json.dumps(report) + "\n") if as_json else as_markdown
    doctor = HostDoctor(path, render)
    doctor.run(http=http)
    if http is None:  # Standard output is the host's.
        remark(render(doctor.report()), end="")
    else:
        write(render(doctor.report()))
