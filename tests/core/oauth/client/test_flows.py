import base64
import json

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from mcp_core import ConnectionLost, Misuse
from mcp_core.errors import AuthError
from mcp_core.oauth.client import (
    IdentityProvider,
    OAuthSettings,
    PendingLogin,
    begin_login,
    finish_login,
    log_in,
    log_out,
)
from mcp_core.oauth.client.challenge import Challenge
from mcp_core.oauth.client.renewal import UserNeeded, recover, resume

from .issuer import Issuer, reply
from .stage import EPOCH, METADATA, Stage, site

DOCUMENT = "https://app.example/client.json"
WEB = "https://app.example/back"


def test_a_restart_refreshes_at_the_discovered_endpoint_and_asks_nobody(stage):
    first = stage.run(log_in(site()))
    assert first.expires_at == EPOCH + 3600
    stage.now += 86400
    stage.issuer.metadata["token_endpoint"] = "https://as.example/oauth/token?moved"
    second = stage.run(resume(site())).grant
    assert stage.requests[-1].url.target == "/oauth/token?moved"
    assert (len(stage.issuer.logins), second.identity) == (1, first.identity)
    assert second.access_token != first.access_token


def test_whoever_comes_second_takes_the_winners_token(stage):
    spent = stage.run(log_in(site())).access_token
    winner, second = (stage.run(recover(site(), Challenge(), spent)) for _ in range(2))
    assert second.grant == winner.grant
    assert stage.issuer.grants.count("refresh_token") == 1


def test_the_loser_of_an_unlocked_race_does_not_erase_the_winners_token(stage):
    spent, won = stage.run(log_in(site())).access_token, []

    def overtake(request):
        if b"refresh_token" in request.body:
            stage.before_request = lambda request: None
            won.append(stage.run(recover(site(), Challenge(), spent)).grant)

    stage.before_request = overtake
    assert stage.run(recover(site(), Challenge(), spent)).grant == won[0]
    assert stage.run(resume(site())).grant == won[0]


def test_a_revoked_refresh_token_is_erased_and_its_scopes_are_asked_for_again(stage):
    spent = stage.run(log_in(site(), ["read"])).access_token
    stage.issuer.refresh.clear()
    needed = stage.run(recover(site(), Challenge(), spent))
    assert isinstance(needed, UserNeeded) and needed.terms.scopes == ("read",)
    assert stage.run(resume(site())) is None


@pytest.mark.parametrize(
    "outage", [reply(503, {"error": "invalid_grant"}), (400, {}, b"<html>"), ConnectionLost("refused")]
)
def test_an_outage_signs_nobody_out(stage, outage):
    stage.run(log_in(site()))
    stage.now += 4000
    stage.pages["https://as.example/oauth/token"] = outage
    with pytest.raises(AuthError):
        stage.run(resume(site()))
    stage.pages.clear()
    assert stage.run(resume(site())).fresh


def test_a_refresh_token_is_kept_when_no_new_one_comes(stage):
    first = stage.run(log_in(site()))
    stage.issuer.answers = [reply(200, {"access_token": "next", "expires_in": "60"})]
    second = stage.run(recover(site(), Challenge(), first.access_token)).grant
    assert (second.refresh_token, second.expires_at) == (first.refresh_token, EPOCH + 60)


def test_the_configured_client_comes_first_then_a_document_then_registration(stage):
    issuer = stage.issuer
    stage.run(log_in(site(metadata_url=DOCUMENT)))
    issuer.metadata["client_id_metadata_document_supported"] = True
    del issuer.metadata["registration_endpoint"]
    with pytest.raises(AuthError, match="give its client_id"):
        stage.run(log_in(site()))
    stage.run(log_in(site(metadata_url=DOCUMENT)))
    stage.run(log_in(site(metadata_url=DOCUMENT, client_id="mine")))
    assert [login["client_id"] for login in issuer.logins] == ["client-1", DOCUMENT, "mine"]


@pytest.mark.parametrize("pinned", [{}, {"issuer": "https://as.example"}])
def test_a_configured_secret_does_not_follow_the_server_to_another_issuer(stage, pinned):
    mine = site(client_id="mine", client_secret="hush", **pinned)
    spent = stage.run(log_in(mine)).access_token
    stage.issuers.append(Issuer("https://as.example.org"))
    stage.document["authorization_servers"] = ["https://as.example.org"]
    with pytest.raises(AuthError, match=r"names https://as\.example\.org"):
        stage.run(recover(mine, Challenge(), spent))
    assert stage.issuers[1].forms == []


def test_a_configured_secret_does_not_go_to_the_issuer_of_another_server(stage):
    mine = {"grant": "client", "client_id": "mine", "client_secret": "hush"}
    stage.run(recover(site(**mine), Challenge(), None))
    stage.issuers.append(other := Issuer("https://other.example"))
    document = {"resource": other.origin, "authorization_servers": [other.origin]}
    stage.pages[f"{other.origin}/.well-known/oauth-protected-resource"] = reply(200, document)
    with pytest.raises(AuthError, match=r"belongs to https://as\.example"):
        stage.run(recover(site(other.origin, **mine), Challenge(), None))
    assert other.forms == []
    assert stage.run(recover(site(other.origin, issuer=other.origin, **mine), Challenge(), None)).fresh
    assert stage.run(recover(site(**mine), Challenge(), None)).grant.terms.issuer == "https://as.example"


@pytest.mark.parametrize(("version", "complaint"), [(3, "newer version"), (None, "damaged")])
def test_a_record_of_another_version_is_not_misread(stage, version, complaint):
    stage.run(log_in(site()))
    for key, record in stage.store.items():
        stage.store[key] = json.dumps({**json.loads(record), "version": version})
    with pytest.raises(AuthError, match=complaint):
        stage.run(resume(site()))


@pytest.mark.parametrize("damage", [{"issued_at": 10**400}, {"expires_at": 1e999}, {"dpop_key": "\ud800"}])
def test_a_grant_with_an_impossible_value_is_refused_as_damaged(stage, damage):
    stage.run(log_in(site()))
    [key] = (key for key in stage.store if key.startswith("grant"))
    stage.store[key] = json.dumps(json.loads(stage.store[key]) | damage)
    with pytest.raises(AuthError, match="damaged"):
        stage.run(resume(site()))


def test_a_pinned_issuer_that_is_no_url_is_refused_as_damaged(stage):
    stage.run(log_in(site()))
    [key] = (key for key in stage.store if key.startswith("server"))
    stage.store[key] = json.dumps(json.loads(stage.store[key]) | {"issuer": "as.example", "pinned": True})
    with pytest.raises(AuthError, match="damaged"):
        stage.run(resume(site()))


@pytest.mark.parametrize("methods", [None, ["plain"], "S256"])
def test_no_login_begins_unless_pkce_is_advertised(stage, methods):
    stage.issuer.metadata["code_challenge_methods_supported"] = methods
    with pytest.raises(AuthError, match="PKCE"):
        stage.run(log_in(site()))
    assert stage.issuer.registrations == []


def test_a_server_of_2025_03_26_is_its_own_issuer(stage):
    stage.pages[METADATA] = reply(404, {})
    stage.issuers = [Issuer("https://mcp.example")]
    assert stage.run(log_in(site())).terms.issuer == "https://mcp.example"


def test_a_server_with_no_metadata_is_tried_at_the_default_paths_where_oauth_is_expected(stage):
    stage.pages[METADATA] = reply(404, {})
    stage.issuers = [own := Issuer("https://mcp.example")]
    handle, own.handle = own.handle, lambda target, *rest: handle(f"/oauth{target}", *rest)
    for unasked in (site(interactive=False), site(grant="client", client_id="job", client_secret="hush")):
        with pytest.raises(AuthError, match="publishes no OAuth metadata"):
            stage.run(recover(unasked, Challenge(), None))
    assert {request.method for request in stage.requests} == {"GET"}
    spent = stage.run(log_in(site())).access_token
    assert own.logins[0]["code_challenge_method"] == "S256"
    assert stage.run(recover(site(interactive=False), Challenge(), spent)).fresh
    assert own.grants == ["authorization_code", "refresh_token"]


def test_a_login_is_finished_from_its_record_alone(stage):
    record = stage.run(begin_login(site(), WEB)).to_json()
    assert stage.store == {} and stage.issuer.registrations[0]["application_type"] == "web"
    pending = PendingLogin.from_json(record)
    grant = stage.run(finish_login(OAuthSettings(), pending, stage.issuer.approve(pending.url)))
    assert stage.run(resume(site())).grant == grant
    shown = repr([pending, grant, stage.requests])
    assert not any(hidden in shown for hidden in (pending.verifier, grant.access_token, grant.refresh_token))
    with pytest.raises(Misuse):
        PendingLogin.from_json(record.replace("verifier", "other"))


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("code=c&state=other&iss=https://as.example", "state"),
        ("code=c&iss=https://as.example", "state"),
        ("code=c&state=STATE", "does not name its issuer"),
        ("code=c&state=STATE&iss=https://AS.example", "comes from"),
        ("code=c&state=STATE&iss=x&iss=https://as.example", "repeats"),
        ("error=x&error_description=call+us&state=STATE&iss=https://other.example", "comes from"),
        ("error=access_denied&error_description=%1b&state=STATE&iss=https://as.example", r"denied \(\\x1b"),
        ("state=STATE&iss=https://as.example", "no code"),
    ],
)
def test_a_bad_redirect_sends_no_code_anywhere(stage, query, complaint):
    pending = stage.run(begin_login(site(), WEB))
    with pytest.raises(AuthError, match=complaint) as caught:
        stage.run(finish_login(OAuthSettings(), pending, f"{WEB}?{query.replace('STATE', pending.state)}"))
    assert stage.issuer.forms == [] and "call us" not in str(caught.value)


def test_an_error_does_not_repeat_a_secret_that_the_issuer_echoed(stage):
    stage.issuer.answers = [reply(401, {"error": "invalid_client", "error_description": "not s3/cret"})] * 4
    with pytest.raises(AuthError, match=r"invalid_client \(not …\)"):
        stage.run(recover(site(grant="client", client_id="a:b", client_secret="s3/cret"), Challenge(), None))
    assert base64.b64decode(stage.issuer.headers[0]["authorization"][6:]) == b"a%3Ab:s3%2Fcret"


@pytest.mark.parametrize(
    ("key", "algorithm"),
    [(ec.generate_private_key(ec.SECP384R1()), "ES384"), (ed25519.Ed25519PrivateKey.generate(), "EdDSA")],
)
def test_a_private_key_signs_for_the_issuer_and_is_never_stored(stage, key, algorithm):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    pem = key.private_bytes(*form).decode()
    stage.run(recover(site(grant="client", client_id="job", private_key=pem), Challenge(), None))
    timeless = {"verify_exp": False, "verify_iat": False}
    assertion = stage.issuer.forms[0]["client_assertion"]
    claims = jwt.decode(assertion, key.public_key(), [algorithm], timeless, audience="https://as.example")
    assert (claims["sub"], claims["iat"]) == ("job", EPOCH)
    assert pem.splitlines()[1] not in str(stage.store)


def test_a_workload_attests_anew_for_each_token_and_leaves_the_users_grant_alone(stage):
    users = stage.run(log_in(site()))
    stage.run(recover(site(grant="workload"), Challenge(), None))
    assert stage.run(resume(site())).grant == users
    stage.now += 4000
    assert stage.run(resume(site(grant="workload"))).fresh
    assert stage.attested == ["https://as.example"] * 2


def test_an_id_token_goes_to_the_identity_provider_and_no_further(stage):
    granted = {"access_token": "jag", "issued_token_type": "urn:ietf:params:oauth:token-type:id-jag"}
    stage.pages["https://idp.example/token"] = reply(200, granted)
    provider = IdentityProvider("https://idp.example/token", "there")
    stage.run(recover(site(grant="enterprise", client_id="c", identity_provider=provider), Challenge(), None))
    assert [one.url.host for one in stage.requests if b"proof-of-identity" in one.body] == ["idp.example"]
    assert stage.issuer.forms[0]["assertion"] == "jag"


@pytest.mark.parametrize("reachable", [True, False])
def test_logging_out_erases_everything_and_revokes_if_it_can(stage, reachable):
    grant = stage.run(log_in(site()))
    stage.issuers = stage.issuers if reachable else []
    assert stage.run(log_out(site())) and not stage.run(log_out(site()))
    assert stage.store == {} and stage.issuer.revoked == [grant.refresh_token] * reachable


ODD = [None, True, -1, 1e300, 10**30, "", "a\r\nb", "\ud800", "https://[", [], [None], ["\ud800"], {"a": 1}]
FIELDS = [
    *(("document", name) for name in ("resource", "authorization_servers", "scopes_supported")),
    *(("metadata", name) for name in [*Issuer("").metadata, "scopes_supported"]),
    *(("extra", name) for name in ("access_token", "refresh_token", "token_type", "expires_in", "scope")),
    *(("client", name) for name in ("client_id", "client_secret", "client_secret_expires_at")),
]


@pytest.mark.parametrize("value", ODD, ids=ascii)
def test_whatever_a_peer_puts_in_a_field_gives_a_grant_or_an_auth_error(value):
    for place, name in FIELDS:
        stage = Stage()
        stage.user, client = stage.issuer.approve, {"client_id": "c"}
        places = {"document": stage.document, "client": client} | vars(stage.issuer)
        places[place][name] = value
        stage.pages["https://as.example/oauth/register"] = reply(201, client)
        try:
            grant = stage.run(log_in(site()))
            assert grant.access_token.isprintable()
            stage.run(recover(site(), Challenge(), grant.access_token))
        except AuthError as error:
            assert str(error).isprintable()


@pytest.mark.parametrize(
    ("url", "status", "cause"),
    [
        (METADATA, 404, "where it says that it is"),
        (METADATA, 429, "answered with HTTP 429"),
        ("https://as.example/.well-known/oauth-authorization-server", 503, "answered with HTTP 503"),
    ],
)
def test_metadata_that_is_missing_is_told_apart_from_an_outage(stage, url, status, cause):
    stage.pages[url] = reply(status, {})
    with pytest.raises(AuthError, match=cause):
        stage.run(recover(site(), Challenge(metadata_url=METADATA), None))


def test_a_grant_is_kept_for_the_server_to_judge_when_its_issuer_has_no_metadata(stage):
    grant = stage.run(log_in(site()))
    stage.now += 4000
    stage.pages["https://as.example/.well-known/oauth-authorization-server"] = reply(404, {})
    assert stage.run(resume(site())).grant == grant


def test_a_login_cannot_be_finished_after_an_hour(stage):
    pending = stage.run(begin_login(site(), WEB))
    stage.now += 3600
    with pytest.raises(AuthError, match="more than an hour ago"):
        stage.run(finish_login(OAuthSettings(), pending, stage.issuer.approve(pending.url)))
    assert stage.issuer.forms == []


@pytest.mark.parametrize(("scopes", "asked"), [(["read"], "read offline_access"), ([], None)])
def test_offline_access_is_asked_for_where_it_is_offered_but_never_alone(stage, scopes, asked):
    stage.issuer.metadata["scopes_supported"] = ["offline_access"]
    stage.run(log_in(site(), scopes))
    [login] = stage.issuer.logins
    assert (login.get("scope"), login.get("prompt")) == (asked, asked and "consent")


def test_a_token_with_no_lifetime_is_never_refreshed_ahead(stage):
    stage.issuer.lifetime = None
    grant = stage.run(log_in(site()))
    stage.now += 10**8
    assert (stage.run(resume(site())).grant, stage.issuer.grants) == (grant, ["authorization_code"])


def test_a_refresh_uses_the_secret_of_today_and_a_refusal_of_that_erases_nothing(stage):
    spent = stage.run(log_in(site(client_id="c", client_secret="old"))).access_token
    rotated = site(client_id="c", client_secret="new")
    stage.issuer.answers = [reply(401, {"error": "invalid_client"})] * 3
    assert isinstance(stage.run(recover(rotated, Challenge(), spent)), UserNeeded)
    assert stage.run(recover(rotated, Challenge(), spent)).fresh
    assert stage.issuer.headers[-1]["authorization"] == f"Basic {base64.b64encode(b'c:new').decode()}"


def test_a_machines_next_token_has_the_identity_of_its_last(stage):
    machine = site(grant="client", client_id="c", client_secret="s")
    first = stage.run(recover(machine, Challenge(), None)).grant
    second = stage.run(recover(machine, Challenge(), first.access_token)).grant
    assert (second.identity, second.access_token != first.access_token) == (first.identity, True)


@pytest.mark.parametrize("kind", ["grant", "server"])
def test_logging_out_gets_rid_of_a_damaged_record(stage, kind):
    stage.run(log_in(site()))
    [key] = [key for key in stage.store if key.startswith(kind)]
    stage.store[key] = '"damaged"'
    assert stage.run(log_out(site())) and key not in stage.store


def test_what_an_identity_provider_issues_goes_no_further_unless_it_is_a_grant(stage):
    provider = IdentityProvider("https://idp.example/token", "app")
    stage.pages[provider.token_endpoint] = reply(200, {"access_token": "the user's own"})
    with pytest.raises(AuthError, match="something other than"):
        stage.run(
            recover(site(grant="enterprise", client_id="c", identity_provider=provider), Challenge(), None)
        )
    assert stage.issuer.forms == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"client_id": "c", "client_secret": "s", "private_key": "k"}, "not both"),
        ({"grant": "enterprise"}, "needs one"),
    ],
)
def test_settings_that_do_not_go_together_are_misuse(settings, cause):
    with pytest.raises(Misuse, match=cause):
        OAuthSettings(**settings)
