"""Requests to a token endpoint, whatever the grant."""

import re
from collections.abc import Iterable
from urllib.parse import quote, urlencode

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
_SECRET_FIELDS = ("code", "code_verifier", "refresh_token", "assertion", "subject_token", "client_assertion")
_TRANSIENT = ("server_error", "temporarily_unavailable", "slow_down", "use_dpop_nonce", "invalid_dpop_proof")


def request_grant(
    site: Site, endpoint: str, terms: Terms, form: dict[str, str], earlier: Grant | None = None
) -> Flow[Grant]:
    """Ask the token endpoint for a grant. For a refresh, `earlier` is the grant that it replaces."""
    key = earlier.dpop_key if earlier else base64url((yield Random(32))) if terms.dpop else None
    identity = earlier.identity if earlier else base64url((yield Random(12)))
    wall = yield Now()
    # Every token request names the server (RFC 8707; 2026-07-28, basic/authorization).
    form = {**form, "resource": terms.resource}
    answer = yield from post_form(site, endpoint, terms.issuer, terms.client, form, key)
    token, kind = access_token(answer), str(answer.get("token_type", "bearer")).lower()
    if kind != "bearer" and not (kind == "dpop" and key):
        raise AuthError(f"the authorization server issued a token of the unknown type {excerpt(kind, 40)}")
    refresh_token, lifetime = answer.get("refresh_token"), str(answer.get("expires_in"))
    if type(refresh_token) is not str or not refresh_token:
        refresh_token = earlier.refresh_token if earlier else None
    return Grant(
        terms=attrs.evolve(terms, scopes=split_scopes([*terms.scopes, *split_scopes(answer.get("scope"))])),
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


def post_form(
    site: Site,
    endpoint: str,
    audience: str,
    client: Registration | None,
    form: dict[str, str],
    dpop_key: str | None = None,
) -> Flow[Object]:
    """Send the form as `client`, and once more if the answer is a demand for a DPoP nonce."""
    nonce = None
    while True:
        fields, headers = yield from _credentials(site, audience, client)
        fields = {name: value for name, value in {**form, **fields}.items() if value}
        headers["content-type"] = "application/x-www-form-urlencoded"
        body = urlencode(fields, errors="replace").encode()
        request = site.request(endpoint, "the token endpoint", body, headers)
        if dpop_key is not None:
            unique, wall = (yield Random(16)), (yield Now())
            request.headers["dpop"] = DpopKey(dpop_key).proof("POST", request.url, unique, wall, nonce)
        response = yield from fetch(request)
        answer = json_object(response)
        if 200 <= response.status < 300 and not answer.get("error"):
            return answer
        if (
            answer.get("error") != "use_dpop_nonce"
            or nonce is not None
            or "dpop-nonce" not in response.headers
        ):
            sent = [fields.get(name) for name in (*_SECRET_FIELDS, "token")]
            sent += [client.secret if client else None, headers.get("authorization", "").partition(" ")[2]]
            raise refusal(
                response, f"the {form.get('grant_type', 'revocation').rpartition(':')[2]} request", sent
            )
        nonce = response.headers["dpop-nonce"]


def refusal(response: HttpResponse, what: str, secrets: Iterable[str | None] = ()) -> AuthError:
    """The error for a refusal (RFC 6749, section 5.2).

    It quotes `error` and its description, without secrets.
    """
    answer = json_object(response)
    code, description = answer.get("error"), answer.get("error_description")
    if type(code) is not str:
        return AuthError(f"the authorization server answered {what} with HTTP {response.status}")
    said = f"{code} ({description})" if type(description) is str else code
    for secret in filter(None, secrets):
        said = said.replace(secret, "…").replace(quote(secret, safe="", errors="replace"), "…")
    message = f"the authorization server refused {what}: {excerpt(said, 300)}"
    transient = response.status >= 500 or response.status == 429 or code in _TRANSIENT
    return AuthError(message) if transient else Refused(message, code)


def _credentials(
    site: Site, audience: str, client: Registration | None
) -> Flow[tuple[dict[str, str], Headers]]:
    if client is None:
        return {}, {}
    if client.method == "client_secret_basic":
        return {}, {"authorization": basic_authorization(client.id, client.secret or "")}
    fields = {"client_id": client.id}
    if client.method == "client_secret_post":
        fields["client_secret"] = client.secret or ""
    elif client.method == "private_key_jwt":
        unique, wall = (yield Random(16)), (yield Now())
        fields["client_assertion"] = client_assertion(site.settings, audience, unique, wall)
        fields["client_assertion_type"] = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
    return fields, {}
