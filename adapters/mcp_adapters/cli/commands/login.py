"""`mcp-sansio login`."""

import os
import sys
import webbrowser

import click

from mcp_core import Limits, Misuse
from mcp_core.bindings.urls import Url
from mcp_core.oauth.client import OAuthSettings
from mcp_core.principal import check_scopes

from ...oauth.client import FileCredentials, OAuth
from ..output import Failure, remark

_SECRET = "MCP_SANSIO_CLIENT_SECRET"


@click.command(
    "login", epilog=f"A client's secret is read from ${_SECRET}, which keeps it out of process lists."
)
@click.argument("url")
@click.option(
    "--no-browser", is_flag=True, help="Log in on any machine, and paste the address that it ends at."
)
@click.option("--scope", "scopes", multiple=True, metavar="SCOPE", help="Ask for this scope too. Repeatable.")
@click.option("--client-id", metavar="ID", help="Use this registered client.")
@click.option("--metadata-url", metavar="URL", help="Use this client ID metadata document.")
@click.option("--redirect-uri", metavar="URL", help="The registered client's, in place of any free port.")
@click.option("--issuer", metavar="URL", help="Expect exactly this authorization server.")
@click.option("--dpop", is_flag=True, help="Bind the tokens to a key.")
@click.option("--allow-private", is_flag=True, help="Let the server send us to private addresses.")
@click.option("--assume-pkce", is_flag=True, help="Go on if the issuer's metadata says nothing of PKCE.")
@click.option(
    "--send-resource/--no-send-resource", default=True, help="Name the server to the issuer. On by default."
)
@click.option(
    "--authorize-param",
    "authorize_params",
    multiple=True,
    metavar="NAME[=VALUE]",
    help="Add this to the login page's URL, or with no value leave it out. Repeatable.",
)
@click.option("--config", metavar="FILE", help="Take those three from a gateway's entry, by its URL or name.")
def command(
    url: str,
    no_browser: bool,
    scopes: tuple[str, ...],
    client_id: str | None,
    metadata_url: str | None,
    redirect_uri: str | None,
    issuer: str | None,
    dpop: bool,
    allow_private: bool,
    assume_pkce: bool,
    send_resource: bool,
    authorize_params: tuple[str, ...],
    config: str | None,
) -> None:
    """Log in to a server, for the other commands."""
    try:
        url, entry = (url, OAuthSettings()) if config is None else _from_entry(config, url)
        params = {name: value or None for name, _, value in (p.partition("=") for p in authorize_params)}
        server, more = Url.parse(url), check_scopes(" ".join(scopes))
        auth = OAuth(
            open_browser=_open_browser,
            ask_address=_ask_address if no_browser else None,
            client_id=client_id,
            client_secret=os.environ.get(_SECRET) if client_id else None,
            metadata_url=metadata_url,
            redirect_uri=redirect_uri,
            issuer=issuer,
            dpop=dpop,
            allow_private=allow_private,
            assume_pkce=assume_pkce or entry.assume_pkce,
            send_resource=send_resource and entry.send_resource,
            authorize_params={**entry.authorize_params, **params},
            store=FileCredentials(),
        )
    except Misuse as error:
        raise click.UsageError(str(error)) from None
    auth.login(url, scopes=more)
    remark(f"Logged in to {server}.")


def _from_entry(config: str, wanted: str) -> tuple[str, OAuthSettings]:
    """The URL and the login's options of the entry that has this name or URL."""
    from ...gateway import ConfigError
    from ...gateway.logins import LoggedInSpec
    from ...gateway.source import Source

    try:
        backends = Source(config, Limits()).backends
    except ConfigError as error:
        raise Misuse(str(error)) from None
    for spec in backends:
        if isinstance(spec, LoggedInSpec) and spec.url is not None and wanted in (spec.name, spec.url):
            return spec.url, spec.login
    raise Misuse(f"{config} has no entry of that name or URL that uses a login")


def _open_browser(url: str) -> None:
    remark(f"Log in at this address:\n\n{url}\n")
    if not webbrowser.open(url):
        remark("No browser could be opened. If yours is on another machine, start again with --no-browser.")


def _ask_address(url: str) -> str:
    remark(f"Log in at this address, in any browser:\n\n{url}\n")
    remark("It ends at a page that cannot be loaded. Paste that page's address: ", end="")
    if not (address := sys.stdin.readline().strip()):
        raise Failure("no address was given")
    return address
