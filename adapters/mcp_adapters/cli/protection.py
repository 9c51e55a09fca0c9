"""The options that protect a command's HTTP endpoint. No secret is an argument, since those are public."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from mcp_core import Misuse, Principal

if TYPE_CHECKING:
    from mcp_core.http import HttpSettings
    from mcp_core.oauth.server import Protection, StaticTokens
    from mcp_core.oauth.server.verifier import Verifier

SECRET_VARIABLE = "MCP_SANSIO_INTROSPECTION_SECRET"
_FILE_BYTES = 1024 * 1024

_OPTIONS = (
    click.option("--token-env", metavar="NAME", help="Accept the bearer tokens in this variable."),
    click.option("--token-file", metavar="PATH", help="Accept these: a line is TOKEN [OWNER [SCOPE...]]."),
    click.option("--issuer", metavar="URL", help="Accept JWTs from this authorization server."),
    click.option(
        "--introspect-as",
        metavar="CLIENT_ID",
        help=f"Ask the issuer about each token instead, with the secret in {SECRET_VARIABLE}.",
    ),
    click.option("--audience", multiple=True, metavar="NAME", help="In place of the public URL. Repeatable."),
    click.option("--audience-claim", metavar="CLAIM", help="The claim that holds it, in place of aud."),
    click.option(
        "--require-scope", "scopes", multiple=True, metavar="SCOPE", help="For every request. Repeatable."
    ),
)


def protection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, and passes them as one `ProtectionOptions` named `protection`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> Any:
        options = ProtectionOptions(*(given.pop(name) for name in ProtectionOptions._fields))
        if any(value not in (None, ()) for value in options) and given.get("http") is None:
            raise click.UsageError("tokens are checked only with --http")
        return command(protection=options, **given)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), gathered)


class ProtectionOptions(NamedTuple):
    """The values of the options that protect an HTTP endpoint."""

    token_env: str | None
    token_file: str | None
    issuer: str | None
    introspect_as: str | None
    audience: tuple[str, ...]
    audience_claim: str | None
    scopes: tuple[str, ...]

    def settings(self, http: str, public_url: str | None, origins: Iterable[str]) -> HttpSettings:
        """The settings of a server at the address `http`. Raises a usage error."""
        from mcp_core.bindings.urls import is_loopback
        from mcp_core.http import HttpSettings

        if self.issuer is not None and not self.audience and public_url is None:
            host, _, port = http.rpartition(":")
            if not is_loopback(host.strip("[]") or "localhost") or not int(port):
                raise click.UsageError(
                    "--issuer needs --public-url or --audience, to check whom tokens are for"
                )
            public_url = f"http://{host or '127.0.0.1'}:{port}"
        if public_url is not None and not public_url.lower().startswith(("http://", "https://")):
            raise click.BadParameter("it must start with https:// or http://", param_hint="--public-url")
        try:
            return HttpSettings(public_url=public_url, allowed_origins=origins, protection=self._protection())
        except Misuse as error:
            raise click.UsageError(str(error)) from None

    def _protection(self) -> Protection | None:
        if self.issuer is None and (self.audience or self.introspect_as is not None):
            raise Misuse("--audience and --introspect-as need --issuer")
        if self.audience_claim is not None and not self.audience:
            raise Misuse("--audience-claim needs --audience")
        if (self.token_env, self.token_file, self.issuer) == (None, None, None):
            if self.scopes:
                raise Misuse("--require-scope needs --issuer, --token-env or --token-file")
            return None
        from mcp_core.oauth.server import Introspection, JwtVerifier, Protection

        from ..sockets import environment_proxies

        verifiers: list[Verifier] = []
        claim = "aud" if self.audience_claim is None else self.audience_claim
        if self.token_env is not None:
            verifiers.append(self._static(_variable(self.token_env, "that --token-env names"), "--token-env"))
        if self.token_file is not None:
            verifiers.append(self._static(_read(self.token_file), "--token-file"))
        if self.issuer is not None and self.introspect_as is not None:
            secret = _variable(SECRET_VARIABLE, SECRET_VARIABLE)
            verifiers.append(
                Introspection(
                    self.issuer,
                    client_id=self.introspect_as,
                    client_secret=secret,
                    audience=self.audience,
                    audience_claim=claim,
                )
            )
        elif self.issuer is not None:
            verifiers.append(JwtVerifier(self.issuer, audience=self.audience, audience_claim=claim))
        return Protection(*verifiers, scopes=self.scopes, proxies=environment_proxies())

    def _static(self, text: str, source: str) -> StaticTokens:
        from mcp_core.oauth.server import StaticTokens
        from mcp_core.oauth.server.static import digest

        tokens: dict[str, Principal] = {}
        for token, *rest in (line.split() for line in text.splitlines() if line.strip()[:1] not in "#"):
            if token in tokens:
                raise Misuse(f"{source}: token {len(tokens) + 1} repeats an earlier one")
            # Each token without an owner is a separate principal, which does not depend on its line number.
            owner = rest[0] if rest else f"token-{digest(ascii(token)).hex()[:16]}"
            tokens[token] = Principal(owner, scopes=frozenset({*self.scopes, *rest[1:]}))
        if not tokens:
            raise Misuse(f"{source} gives no token")
        try:
            return StaticTokens(tokens)
        except Misuse as error:
            raise Misuse(f"{source}: {error}") from None


def _variable(name: str, described: str) -> str:
    """The name is not repeated, since a slip of the shell may have put the secret there."""
    if not os.environ.get(name, "").strip():
        raise Misuse(f"the environment variable {described} is empty or not set")
    return os.environ[name]


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_FILE_BYTES + 1)
    except OSError as error:
        raise Misuse(f"--token-file cannot be read: {error.strerror}") from None
    if len(data) > _FILE_BYTES:
        raise Misuse(f"--token-file is larger than {_FILE_BYTES} bytes")
    return data.decode("utf-8-sig", "replace")
