"""The option that sets a field of `Limits`."""

import click

from ..limit_values import limit_value


def _read(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    try:
        return {name: limit_value(name, value) for name, _, value in (each.partition("=") for each in given)}
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


limit_option = click.option(
    "--limit",
    "limits",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_read,
    help="Set a field of Limits, as in message_bytes=64MiB. Repeatable.",
)


def use_limits(limits: dict[str, float]) -> None:
    """They hold for each `Server` that is made while the command runs, and win over its own arguments."""
    if limits:
        from ..app.server import ServerBase

        ServerBase._operators_limits.update(limits)
        click.get_current_context().call_on_close(ServerBase._operators_limits.clear)
