"""The habits of real identity providers, imitated, and the checks that hold in spite of them."""

import base64
import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from mcp_core import AuthError, HttpError, Misuse
from mcp_core.oauth.client import OAuthSettings, PendingLogin, begin_login, finish_login, log_in
from mcp_core.oauth.client.challenge import Challenge
from mcp_core.oauth.client.login import ask_user
from mcp_core.oauth.client.renewal import UserNeeded, recover, resume

from .issuer import Issuer, reply
from .stage import EPOCH, METADATA, URL, Host, site

WEB = "https://app.example/back"
WELL_KNOWN = "https://as.example/.well-known/oauth-authorization-server"
REGISTER = "https://as.example/oauth/register"
SECRET = "a b+c"


def refreshed(stage, grant, **settings):
    return stage.run(recover(site(**settings), Challenge(), grant.access_token))


def screen(stage, path, refusal):
    """Let `refusal(headers, body)` answer the requests to this path. Gives the list of all their bodies."""
    handle, seen = stage.issuer.handle, []

    def screened(target, headers, body):
        if target != path:
            return handle(target, headers, body)
        seen.append(body)
        return refusal(headers, body) or handle(target, headers, body)

    stage.issuer.handle = screened
    return seen


@pytest.mark.parametrize(
    ("header", "in_form", "refusal", "requests_to_refresh"),
    [
        (b"c:a%20b%2Bc", {"client_id"}, reply(401, {"error": "unauthorized_client"}), 1),
        (b"c:a%20b%2Bc", set(), reply(400, {"error": "invalid_request"}), 2),
        (b"", {"client_id", "client_secret"}, reply(400, {"error": "invalid_client"}), 1),
        (b"", {"client_id", "client_secret"}, reply(401, {"error": "access_denied"}), 1),
        (b"", {"client_id", "client_secret"}, reply(200, {"error": "incorrect_client_credentials"}), 1),
        (b"c:a b+c", set(), (401, {}, b"Unauthorized"), 3),
    ],
    ids=["SDK 1.x", "Okta", "post", "Auth0", "GitHub", "no decoding"],
)
def test_a_secret_is_sent_in_the_way_that_the_issuer_takes(
    stage, header, in_form, refusal, requests_to_refresh
):
    def judge(headers, body):
        named = dict(parse_qsl(body.decode())).keys() & {"client_id", "client_secret"}
        fits = (base64.b64decode(headers.get("authorization", "")[6:]), named) == (header, in_form)
        return None if fits else refusal

    seen, mine = screen(stage, "/oauth/token", judge), {"client_id": "c", "client_secret": SECRET}
    grant = stage.run(log_in(site(**mine)))
    seen.clear()
    assert refreshed(stage, grant, **mine).fresh and len(seen) == requests_to_refresh


def test_when_every_way_is_refused_each_cause_is_named_once(stage):
    causes = ["invalid_request", "invalid_client", "invalid_client"]
    stage.issuer.answers = [reply(400, {"error": cause}) for cause in causes]
    with pytest.raises(AuthError, match=r"invalid_request; with the secret sent another way, [^;]*client$"):
        stage.run(log_in(site(client_id="c", client_secret="hush")))


def test_a_refusal_of_the_code_is_not_tried_another_way(stage):
    stage.issuer.answers = [reply(400, {"error": "invalid_grant"})]
    with pytest.raises(AuthError, match="invalid_grant"):
        stage.run(log_in(site(client_id="c", client_secret="s")))
    assert len(stage.issuer.forms) == 1


def test_a_client_registers_with_its_scopes_and_again_for_a_step_up(stage):
    stage.issuer.metadata["scopes_supported"] = ["offline_access"]
    stage.issuer.keeps_scopes = True
    host = Host(stage)
    assert [host.call(name).status for name in ("read", "write")] == ["completed"] * 2
    asked = [(login["client_id"], login["scope"]) for login in stage.issuer.logins]
    assert asked == [("client-1", "read offline_access"), ("client-2", "read offline_access write")]
    assert [each["scope"] for each in stage.issuer.registrations] == [scope for _, scope in asked]


@pytest.mark.parametrize(("refused", "status"), [("client-1", "completed"), ("client-", "failed")])
def test_a_step_up_that_meets_invalid_scope_registers_again_once(stage, refused, status):
    host, approve = Host(stage), stage.issuer.approve
    host.call("read")
    stage.user = lambda url: approve(url) + "&error=invalid_scope" * (refused in url)
    assert host.call("write").status == status
    assert [login["client_id"] for login in stage.issuer.logins] == ["client-1", "client-1", "client-2"]


@pytest.mark.parametrize("status", [400, 403])
def test_scopes_that_are_refused_at_registration_are_still_asked_for(stage, status):
    refusal = reply(status, {"error": "insufficient_scope"})
    screen(stage, "/oauth/register", lambda headers, body: "scope" in json.loads(body) and refusal)
    stage.run(log_in(site(), ["read"]))
    assert stage.issuer.logins[0]["scope"] == "read"


@pytest.mark.parametrize(
    ("offered", "answer", "method"),
    [
        (["none"], {"client_secret": "", "token_endpoint_auth_method": None}, "none"),
        (["none"], {"client_secret": "s", "token_endpoint_auth_method": "none"}, "none"),
        (["client_secret_basic", "client_secret_post"], {"client_secret": "s"}, "client_secret_post"),
        (None, {"client_secret": "s", "token_endpoint_auth_method": ""}, "client_secret_basic"),
    ],
)
def test_empty_fields_of_a_registration_count_as_absent(stage, offered, answer, method):
    stage.issuer.metadata["token_endpoint_auth_methods_supported"] = offered
    stage.pages[REGISTER] = reply(200, {"client_id": "c", "client_secret_expires_at": 0, **answer})
    client = stage.run(log_in(site())).terms.client
    assert (client.method, client.expires_at) == (method, None)


def test_unlisted_pkce_is_refused_until_it_is_assumed_and_is_then_sent(stage):
    del stage.issuer.metadata["code_challenge_methods_supported"]
    with pytest.raises(AuthError, match="assume_pkce"):
        stage.run(log_in(site()))
    stage.run(log_in(site(assume_pkce=True)))
    assert stage.issuer.logins[0]["code_challenge_method"] == "S256"
    stage.issuer.metadata["code_challenge_methods_supported"] = ["plain"]
    with pytest.raises(AuthError, match="does not offer PKCE"):
        stage.run(log_in(site(assume_pkce=True)))


def test_the_options_of_a_login_hold_for_what_follows_at_that_issuer_alone(stage):
    stage.issuer.metadata |= {
        "code_challenge_methods_supported": None,
        "scopes_supported": ["offline_access"],
    }
    params = {"access_type": "offline", "prompt": None}
    begun = begin_login(site(assume_pkce=True, send_resource=False, authorize_params=params), WEB, ["read"])
    pending = PendingLogin.from_json(stage.run(begun).to_json())
    grant = stage.run(finish_login(OAuthSettings(), pending, stage.issuer.approve(pending.url)))
    assert refreshed(stage, grant).fresh
    stage.run(ask_user(stage.run(recover(site(), Challenge("insufficient_scope", ("write",)), None))))
    assert [login["access_type"] for login in stage.issuer.logins] == ["offline"] * 2
    assert not any(sent.keys() & {"resource", "prompt"} for sent in stage.issuer.logins + stage.issuer.forms)

    stage.issuers.append(other := Issuer("https://other.example"))
    stage.document["authorization_servers"] = [other.origin]
    stage.run(log_in(site()))
    assert other.logins[0]["resource"] == URL and "access_type" not in other.logins[0]


def test_a_program_can_leave_the_resource_out_too(stage):
    machine = {"grant": "client", "client_id": "c", "client_secret": "s"}
    stage.issuer.answers = [reply(400, {"error": "invalid_target"})]
    with pytest.raises(AuthError, match="send_resource"):
        stage.run(recover(site(**machine), Challenge(), None))
    stage.run(recover(site(**machine, send_resource=False), Challenge(), None))
    assert ["resource" in form for form in stage.issuer.forms] == [True, False]


@pytest.mark.parametrize(
    ("description", "option"),
    [("The 'resource' request parameter is unknown", "send_resource"), ("Bad prompt", "authorize_params")],
)
def test_a_refused_parameter_leads_to_its_option(stage, description, option):
    approve = stage.issuer.approve
    stage.user = lambda url: f"{approve(url)}&error=invalid_request&error_description={description}"
    with pytest.raises(AuthError, match=option):
        stage.run(log_in(site()))


RESERVED = [
    "state",
    "State",
    "code_challenge",
    "code_challenge_method",
    "redirect_uri",
    "request_uri",
    "resource",
]


@pytest.mark.parametrize(
    "params", [*({name: value} for name in RESERVED for value in ("x", None)), {"max_age": 0}, ["prompt"]]
)
def test_authorize_params_cannot_replace_what_protects_the_login(params):
    with pytest.raises(Misuse, match="authorize_params"):
        OAuthSettings(authorize_params=params)


def test_the_login_pages_own_query_is_kept_and_nothing_is_sent_twice(stage):
    stage.issuer.metadata["authorization_endpoint"] += "?p=signin&response_type=token&prompt=none"
    pending = stage.run(begin_login(site(authorize_params={"prompt": "login"}), WEB))
    pairs = parse_qsl(urlsplit(pending.url).query)
    assert len(pairs) == len(dict(pairs))
    assert {("p", "signin"), ("response_type", "code"), ("prompt", "login")} <= set(pairs)


def test_a_redirect_may_say_the_same_thing_twice(stage):
    stage.user = lambda url: f"{stage.issuer.approve(url)}&iss=https://as.example"
    assert stage.run(log_in(site())).access_token in stage.issuer.access


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize(("listed", "published"), [("/", ""), ("", "/")])
def test_an_issuer_may_differ_by_a_final_slash_and_then_its_own_spelling_counts(
    stage, listed, published, pinned
):
    listed, published = stage.issuer.origin + listed, stage.issuer.origin + published
    stage.document["authorization_servers"], stage.issuer.metadata["issuer"] = [listed], published
    mine = {"client_id": "c", "client_secret": "s", "issuer": listed if pinned else None}
    grant = stage.run(log_in(site(**mine)))
    assert grant.terms.issuer == published and stage.run(resume(site(**mine))).grant == grant
    assert refreshed(stage, grant, **mine).fresh
    pending = stage.run(begin_login(site(**mine), WEB))
    with pytest.raises(AuthError, match="comes from"):
        stage.run(finish_login(OAuthSettings(), pending, f"code=c&state={pending.state}&iss={listed}"))


@pytest.mark.parametrize(
    ("named", "published", "remedy"),
    [
        ("https://front.example", "https://as.example", "set issuer to it"),
        ("https://as.example/common", "https://as.example/{tenantid}", "your tenant's id"),
    ],
)
def test_an_issuer_that_differs_is_refused_until_it_is_set(stage, named, published, remedy):
    stage.document["authorization_servers"] = [named]
    parts = urlsplit(named)
    metadata = f"https://{parts.netloc}/.well-known/oauth-authorization-server{parts.path}"
    stage.pages[metadata] = reply(200, {"issuer": published, "token_endpoint": f"{named}/token"})
    with pytest.raises(AuthError, match=remedy):
        stage.run(log_in(site()))
    assert refreshed(stage, stage.run(log_in(site(issuer="https://as.example")))).fresh


@pytest.mark.parametrize("named", [METADATA.replace("https", "http"), urlsplit(METADATA).path, f"{URL}/gone"])
def test_metadata_is_found_though_the_challenge_names_it_badly(stage, named):
    needed = stage.run(recover(site(), Challenge(metadata_url=named), None))
    assert needed.provider.issuer == "https://as.example" and named in needed.provider.faults[0]
    assert all(request.url.secure for request in stage.requests)


@pytest.mark.parametrize("settings", [{}, {"grant": "client", "client_id": "c", "client_secret": "s"}])
@pytest.mark.parametrize("slash", ["", "/"])
def test_a_fault_that_is_got_over_is_one_violation(stage, settings, slash):
    stage.document["authorization_servers"] = [stage.issuer.origin + slash]
    host = Host(stage, **settings)
    assert [host.call(name).status for name in ("read", "write")] == ["completed"] * 2
    said = [(each.rule, "calls itself" in each.detail) for each in host.violations]
    assert said == [("oauth-metadata", True)] * len(slash)


def test_metadata_is_found_at_a_path_with_a_final_slash(stage):
    stage.pages |= {METADATA: reply(404, {}), f"{METADATA}/": reply(200, stage.document)}
    assert stage.run(log_in(site(f"{URL}/"))).terms.issuer == "https://as.example"


def test_a_server_that_names_no_issuer_is_its_own(stage):
    stage.issuers, stage.document["authorization_servers"] = [Issuer("https://mcp.example")], []
    assert stage.run(log_in(site())).terms.issuer == "https://mcp.example"


def test_a_well_known_url_that_redirects_elsewhere_is_passed_over(stage):
    stage.pages[WELL_KNOWN] = HttpError(302, "refused a redirect")
    stage.pages["https://as.example/.well-known/openid-configuration"] = reply(200, stage.issuer.metadata)
    assert stage.run(log_in(site())).terms.issuer == "https://as.example"


def test_a_named_issuer_with_no_metadata_is_tried_only_with_assume_pkce_and_no_path(stage):
    handle = stage.issuer.handle
    stage.issuer.handle = lambda target, *rest: handle(f"/oauth{target}", *rest)
    with pytest.raises(AuthError, match=r"publishes no metadata.*assume_pkce"):
        stage.run(log_in(site()))
    assert refreshed(stage, stage.run(log_in(site(assume_pkce=True))), interactive=False).fresh
    stage.document["authorization_servers"] = ["https://as.example/tenant"]
    with pytest.raises(AuthError, match=r"publishes no metadata$"):
        stage.run(log_in(site(assume_pkce=True)))


def test_several_scopes_in_one_entry_of_the_metadata_are_all_asked_for(stage):
    stage.document["scopes_supported"] = ["read write", "admin"]
    assert stage.run(log_in(site())).terms.scopes == ("read", "write", "admin")


@pytest.mark.parametrize(
    "answer",
    [
        (
            200,
            {"content-type": "application/x-www-form-urlencoded; charset=utf-8"},
            b"access_token=t&expires_in=60&refresh_token=r&scope=repo%2Cgist&token_type=bearer",
        ),
        *(
            reply(201, {"access_token": "t", "refresh_token": "r", "error": None, **fields})
            for fields in (
                {"token_type": "user", "expires_in": "60", "scope": "gist,repo"},
                {"token_type": None, "expires_in": 60.0, "scope": ["repo", "gist"]},
            )
        ),
    ],
)
def test_a_token_response_is_read_leniently(stage, answer):
    stage.issuer.answers = [answer]
    grant = stage.run(log_in(site(), ["repo"]))
    assert (grant.access_token, grant.refresh_token, grant.expires_at) == ("t", "r", EPOCH + 60)
    assert (grant.terms.scopes, grant.bound) == (("repo", "gist"), False)


@pytest.mark.parametrize("kind", ["DPoP", "mac", "N_A", "PoP"])
def test_a_token_that_is_known_not_to_be_a_bearer_token_is_refused(stage, kind):
    stage.issuer.extra = {"token_type": kind}
    with pytest.raises(AuthError, match="cannot use"):
        stage.run(log_in(site()))


@pytest.mark.parametrize(
    "refusal", [reply(200, {"error": "bad_refresh_token"}), reply(400, {"detail": "expired"}), (401, {}, b"")]
)
def test_a_refresh_that_is_refused_in_other_words_leads_to_a_login(stage, refusal):
    grant = stage.run(log_in(site()))
    stage.issuer.answers = [refusal]
    assert isinstance(refreshed(stage, grant), UserNeeded)
