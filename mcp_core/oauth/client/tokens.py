"""Requests to a token endpoint, whatever the grant."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, quote, urlencode

import attrs

from ...bindings.headers import Headers
from ...bindings.http_client.fetch import HttpResponse
from ...errors import AuthError
from ...text import excerpt
from ...wire.codec import Object
from ..issuers import TOKEN, basic_authorization, json_object
from .challenge import split_scopes
from .discovery import fetch
from .effects import Flow, Now, Random
from .errors import Refused
from .records import Grant, Registration, Terms
from .signing import DpopKey, base64url, client_assertion
from .site import Site

JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_FORM = "application/x-www-form-urlencoded"
_SECRET_FIELDS = ("code", "code_verifier", "refresh_token", "assertion", "subject_token", "client_assertion")
_TRANSIENT = ("server_error", "temporarily_unavailable", "slow_down", "use_dpop_nonce", "invalid_dpop_proof")
_ABOUT_THE_CLIENT = (
    "invalid_client",
    "unauthorized_client",
    "invalid_request",
    "incorrect_client_credentials",
)
"""The refusals that another way of sending the secret may mend. The last is GitHub's."""
_NOT_BEARER = ("dpop", "mac", "n_a", "pop")
"""Token types that need a proof, or are no access token. Any other is an issuer's own word for Bearer."""


def request_grant(
    site: Site, endpoint: str, terms: Terms, form: dict[str, str], earlier: Grant | None = None
) -> Flow[Grant]:
    """Ask the token endpoint for a grant. For a refresh, `earlier` is the grant that it replaces."""
    key = earlier.dpop_key if earlier else base64url((yield Random(32))) if terms.dpop else None
    identity = earlier.identity if earlier else base64url((yield Random(12)))
    wall = yield Now()
    if terms.send_resource and site.settings.send_resource:
        # Every token request names the server (RFC 8707; 2026-07-28, basic/authorization).
        form = {**form, "resource": terms.resource}
    answer, client = yield from post_form(site, endpoint, terms.issuer, terms.client, form, key)
    token, kind = access_token(answer), str(answer.get("token_type")).lower()
    if kind in _NOT_BEARER and not (kind == "dpop" and key):
        raise AuthError(f"the authorization server issued a token of the type {kind}, which we cannot use")
    scopes = [*terms.scopes]
    for granted in split_scopes(answer.get("scope")):  # GitHub and Slack put commas between them.
        scopes += [] if granted in scopes else granted.split(",")
    refresh_token, lifetime = answer.get("refresh_token"), str(answer.get("expires_in"))
    if type(refresh_token) is not str or not refresh_token:
        refresh_token = earlier.refresh_token if earlier else None
    return Grant(
        terms=attrs.evolve(terms, scopes=split_scopes(scopes), client=client),
        identity=identity,
        access_token=token,
        refresh_token=refresh_token,
        dpop_key=key,
        bound=kind == "dpop",
        issued_at=wall,
        expires_at=wall + float(lifetime) if re.fullmatch(r"[1-9][0-9]{0,11}(\.[0-9]+)?", lifetime) else None,
    )


def access_token(answer: Object) -> str:
    token = answer.get("access_token")
    if type(token) is not str or not TOKEN.fullmatch(token):
        raise AuthError("the authorization server's answer has no usable access_token")
    return token


@attrs.frozen
class _Way:
    """One way for a client to authenticate: as `client`, with these fields and headers."""

    client: Registration | None
    fields: dict[str, str] = attrs.field(repr=False)
    headers: Headers = attrs.field(factory=dict, repr=False)


def post_form(
    site: Site,
    endpoint: str,
    audience: str,
    client: Registration | None,
    form: dict[str, str],
    dpop_key: str | None = None,
) -> Flow[tuple[Object, Registration | None]]:
    """Send the form as `client`. Gives the answer, and the client with the method that was accepted."""
    what = f"the {form.get('grant_type', 'revocation').rpartition(':')[2]} request"
    ways, nonce, refusals = _ways(client), None, []
    while True:
        way = ways[0]
        fields = {**form, **way.fields, **(yield from _assertion(site, audience, client))}
        body = urlencode({name: value for name, value in fields.items() if value}, errors="replace").encode()
        request = site.request(endpoint, "the token endpoint", body, {**way.headers, "content-type": _FORM})
        if dpop_key is not None:
            unique, wall = (yield Random(16)), (yield Now())
            request.headers["dpop"] = DpopKey(dpop_key).proof("POST", request.url, unique, wall, nonce)
        response = yield from fetch(request)
        answer = _answer(response)
        if 200 <= response.status < 300 and not answer.get("error"):
            return answer, way.client
        if answer.get("error") == "use_dpop_nonce" and nonce is None and "dpop-nonce" in response.headers:
            nonce = response.headers["dpop-nonce"]
            continue
        sent = [fields.get(name) for name in (*_SECRET_FIELDS, "token")]
        sent += [client.secret if client else None, way.headers.get("authorization", "").partition(" ")[2]]
        error, ways = refusal(response, what, sent), ways[1:]
        refusals.append(str(error))
        if not ways or not (response.status == 401 or answer.get("error") in _ABOUT_THE_CLIENT):
            # Any of the refusals may hold the real cause.
            error.args = ("; with the secret sent another way, ".join(dict.fromkeys(refusals)),)
            raise error


def refusal(response: HttpResponse, what: str, secrets: Iterable[str | None] = ()) -> AuthError:
    """The error for a refusal (RFC 6749, section 5.2).

    It quotes `error` and its description, without secrets.
    """
    answer = _answer(response)
    code, description = answer.get("error"), answer.get("error_description")
    if type(code) is not str:
        message = f"the authorization server answered {what} with HTTP {response.status}"
        # A 400 that is not even JSON is more likely a proxy's page than the issuer's word.
        final = response.status == 401 or (response.status == 400 and answer)
        return Refused(message) if final else AuthError(message)
    said = f"{code} ({description})" if type(description) is str else code
    for secret in filter(None, secrets):
        said = said.replace(secret, "…").replace(quote(secret, safe="", errors="replace"), "…")
    message = f"the authorization server refused {what}: {excerpt(said, 300)}{remedy(said)}"
    transient = response.status >= 500 or response.status == 429 or code in _TRANSIENT
    return AuthError(message) if transient else Refused(message, code)


def remedy(said: str) -> str:
    """What to add to an issuer's refusal that seems to be about a parameter which an option leaves out."""
    if re.search(r"^invalid_target|\bresource\W+(request )?param", said):
        return "; if it takes no resource parameter, turn send_resource off"
    return "; authorize_params can leave prompt out" if re.search(r"\bprompt\b", said) else ""


def _answer(response: HttpResponse) -> Object:
    """GitHub, and proxies in front of it, may answer with a form in place of JSON."""
    if response.headers.get("content-type", "").lower().startswith(_FORM):
        return json_object(response) or dict(parse_qsl(response.body.decode(errors="replace").strip()))
    return json_object(response)


def _ways(client: Registration | None) -> list[_Way]:
    """The ways to try, with the client's own method first.

    Metadata lists an issuer's methods, and not the one that a client was registered with. Beside Basic, the
    official SDK 1.x requires `client_id` in the form, and Okta forbids it. Every way goes to one endpoint.
    """
    if client is None:
        return [_Way(None, {})]
    named = {"client_id": client.id}
    if not client.secret:
        return [_Way(client, named)]
    basic, post = (attrs.evolve(client, method=f"client_secret_{name}") for name in ("basic", "post"))
    encoded, plain = (basic_authorization(client.id, client.secret, encoded=each) for each in (True, False))
    ways = [
        *([_Way(client, named)] if client.method == "none" else []),
        _Way(basic, named, {"authorization": encoded}),
        _Way(basic, {}, {"authorization": encoded}),
        _Way(post, {**named, "client_secret": client.secret}),
        *([_Way(basic, {}, {"authorization": plain})] if plain != encoded else []),
    ]
    return sorted(ways, key=lambda way: way.client != client)


def _assertion(site: Site, audience: str, client: Registration | None) -> Flow[dict[str, str]]:
    if client is None or client.method != "private_key_jwt":
        return {}
    unique, wall = (yield Random(16)), (yield Now())
    return {
        "client_assertion": client_assertion(site.settings, audience, unique, wall),
        "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
    }
