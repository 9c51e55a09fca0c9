"""What a session's calls see of OAuth, in virtual time."""

import jwt
import pytest

from mcp_core import CallTimeout, HttpError
from mcp_core.errors import AuthError, LoginRequired
from mcp_core.oauth.client import log_in
from mcp_core.oauth.client.signing import digest

from .issuer import Issuer, reply
from .stage import EPOCH, METADATA, URL, Host, challenge, site


def test_many_challenged_calls_share_one_login_and_then_one_refresh(stage):
    host = Host(stage)
    for _ in range(2):
        calls = [host.call("read", settle=False) for _ in range(20)]
        host.advance(0)
        assert {call.status for call in calls} == {"completed"}
        stage.issuer.access.clear()
    assert stage.issuer.grants == ["authorization_code", "refresh_token"]


def test_only_challenged_calls_wait_and_only_their_clocks_stop(stage):
    host = Host(stage)
    host.away = True
    challenged = host.call("read", timeout=1)
    assert host.call("open").status == "completed"
    host.script = lambda request, message: "silence"
    ignored = host.call("open", timeout=1)
    host.advance(200)
    assert challenged.status == "working" and isinstance(ignored.outcome, CallTimeout)
    host.away = False
    host.advance(0.5)
    assert challenged.status == "working" and host.sent("tools/call")[-1] is not None
    host.advance(0.6)
    assert isinstance(challenged.outcome, CallTimeout)


@pytest.mark.parametrize("method", ["server/discover", "tools/list"])
def test_connecting_and_listing_outlast_a_slow_login(stage, method):
    host = Host(stage)
    host.script = lambda request, message: (
        message.get("method") == method and "authorization" not in request.headers and challenge(401)
    )
    host.away = True
    listing = host.session.read_list("tools", now=0)
    host.advance(250)
    host.away = False
    host.advance(1)
    assert [tool["name"] for tool in listing.outcome["tools"]] == ["mine"]
    assert host.sent(method).count(None) == 1


def test_an_abandoned_login_ends_and_only_a_new_call_starts_another(stage):
    host = Host(stage)
    host.script = lambda request, message: "authorization" not in request.headers and challenge(401)
    host.away = True
    call = host.call("open")
    host.advance(301)
    assert isinstance(call.outcome, AuthError) and "login_timeout" in str(call.outcome)
    host.away = False
    host.advance(600)
    assert stage.issuer.logins == []
    assert host.call("open").status == "completed"


def test_a_cancelled_call_is_not_sent_after_the_login(stage):
    host = Host(stage)
    host.away = True
    host.session.cancel(host.call("read"), now=0)
    host.away = False
    host.advance(1)
    assert host.sent("tools/call") == [None]


def test_a_token_near_its_end_is_replaced_while_calls_go_on(stage):
    first = stage.run(log_in(site(), ["read"])).access_token
    host = Host(stage)
    host.call("read")
    host.advance(3550)
    host.call("read")
    host.call("read")
    host.advance(9000)
    host.call("read")
    sent = host.sent("tools/call")
    assert sent[:2] == [f"Bearer {first}"] * 2 and len(sent) == 4 and len(set(sent)) == 3


def test_an_outage_ahead_of_expiry_fails_no_call_and_is_not_hammered(stage):
    stage.run(log_in(site(), ["read"]))
    host = Host(stage)
    host.advance(3550)
    stage.issuer.answers = [reply(503, {})] * 9
    assert {host.call("read").status for _ in range(9)} == {"completed"}
    assert stage.issuer.grants.count("refresh_token") == 1


def test_a_server_is_followed_from_an_issuer_that_has_vanished(stage):
    stage.run(log_in(site(), ["read"]))
    stage.now, stage.issuer = 9000, Issuer("https://new.example")
    stage.issuers, stage.document["authorization_servers"] = [stage.issuer], [stage.issuer.origin]
    assert Host(stage).call("read").status == "completed"
    assert stage.issuer.grants == ["authorization_code"] and len(stage.issuer.registrations) == 1


def test_a_step_up_keeps_earlier_scopes_and_the_registration(stage):
    host = Host(stage)
    assert [host.call(name).status for name in ("read", "write", "read")] == ["completed"] * 3
    assert [login["scope"] for login in stage.issuer.logins] == ["read", "read write"]
    assert len(stage.issuer.registrations) == 1


@pytest.mark.parametrize(
    ("answer", "logins"),
    [
        (lambda n: challenge(401), 1),
        (lambda n: challenge(403, 'error="insufficient_scope", scope="same"'), 1),
        (lambda n: challenge(403, f'error="insufficient_scope", scope="more{n}"'), 2),
    ],
)
def test_a_server_that_is_never_satisfied_fails_the_call(stage, answer, logins):
    host = Host(stage)
    host.advance(0)
    host.script = lambda request, message: answer(len(host.seen))
    assert host.call("open").status == "failed"
    assert len(stage.issuer.logins) == logins and "refresh_token" not in stage.issuer.grants


def test_a_host_with_no_user_is_told_which_login_is_needed(stage):
    error = Host(stage, interactive=False).call("write").outcome
    assert isinstance(error, LoginRequired) and (error.url, error.scopes) == (URL, ("write",))
    assert stage.issuer.registrations == []


def test_a_login_made_elsewhere_is_picked_up(stage):
    host = Host(stage, interactive=False)
    host.call("read")
    stage.run(log_in(site(), ["read"]))
    assert host.call("read").status == "completed"


def test_a_server_that_wants_an_api_key_speaks_for_itself(stage):
    host = Host(stage)
    stage.pages[METADATA] = reply(404, {})
    host.script = lambda request, message: (401, {}, b"no API key")
    assert str(host.call("open").outcome) == "HTTP 401: no API key"


def test_an_error_does_not_repeat_the_token(stage):
    host = Host(stage)
    host.call("read")
    host.script = lambda request, message: (500, {}, request.headers["authorization"].encode())
    error = host.call("read").outcome
    assert isinstance(error, HttpError) and error.body == "Bearer [token]"


def test_a_private_list_is_fetched_again_after_a_login_but_not_after_a_refresh(stage):
    def names():
        listing = host.session.read_list("tools", now=stage.now)
        host.advance(1)
        return [tool["name"] for tool in listing.outcome["tools"]]

    def need_a_token():  # Not by a tool call, after which a list is confirmed anyway.
        host.session.request("prompts/get", {"name": "read"}, now=stage.now)
        host.advance(0)

    host = Host(stage)
    assert names() == ["open"]
    need_a_token()
    assert names() == ["mine"]
    stage.issuer.access.clear()
    need_a_token()
    assert stage.issuer.grants == ["authorization_code", "refresh_token"]
    assert names() == ["mine"] and len(host.sent("tools/list")) == 2


def test_every_request_of_a_session_carries_the_token(stage):
    token = stage.run(log_in(site())).access_token
    host = Host(stage, "2025-11-25")
    host.advance(1)
    host.session.close(now=stage.now)
    host.advance(0)
    for method in ("initialize", "notifications/initialized", "GET", "DELETE"):
        assert host.sent(method) == [f"Bearer {token}"]


def test_closing_ends_a_login_and_leaves_no_timer(stage):
    host = Host(stage)
    host.away = True
    host.call("read")
    host.session.close(now=0)
    host.advance(0)
    assert host.errands[0].cancelled and host.session.deadline() is None


def test_dpop_proofs_follow_nonces_redirects_and_a_restart(stage):
    def read(proof):
        key = jwt.PyJWK(jwt.get_unverified_header(proof)["jwk"])
        assert (key.key.public_numbers(), "d" in jwt.get_unverified_header(proof)["jwk"]) == (first, False)
        return jwt.decode(proof, key, ["ES256"], {"verify_iat": False})

    def demand(request, message):
        claims = read(request.headers["dpop"])
        scheme, token = request.headers["authorization"].split()
        assert (scheme, claims["ath"], claims["htu"]) == ("DPoP", digest(token), str(request.url))
        assert claims["iat"] == EPOCH + 4000
        if request.url.path == "/mcp":
            return reply(307, {}, location="/mcp/")
        if claims.get("nonce") != "theirs":
            return reply(401, {}, www_authenticate='DPoP error="use_dpop_nonce"', dpop_nonce="theirs")

    stage.document["dpop_bound_access_tokens_required"] = True
    stage.issuer.extra = {"token_type": "DPoP"}
    stage.issuer.answers = [reply(400, {"error": "use_dpop_nonce"}, dpop_nonce="issuers")]
    stage.run(log_in(site(), ["read"]))
    first = jwt.PyJWK(jwt.get_unverified_header(stage.issuer.headers[0]["dpop"])["jwk"]).key.public_numbers()
    stage.now = 4000
    host = Host(stage)
    host.script = demand
    assert host.call("read").status == "completed"
    assert [read(sent["dpop"]).get("nonce") for sent in stage.issuer.headers] == [None, "issuers", None]
    assert len({read(sent["dpop"])["jti"] for _, sent in host.seen}) == len(host.seen)


def test_a_final_refusal_with_no_body_is_explained_by_its_challenge(stage):
    host = Host(stage)
    host.call("read")
    status, headers, _ = challenge(401, 'error="invalid_token", error_description="Account closed"')
    host.script = lambda request, message: (status, headers, b"")
    assert str(host.call("read").outcome) == "HTTP 401: invalid_token Account closed"


def test_a_challenge_to_a_token_that_was_since_replaced_causes_no_second_refresh(stage):
    host = Host(stage)
    host.call("read")
    stage.issuer.access.clear()
    host.script = lambda request, message: "silence"
    slow = host.call("read")
    [fetch] = host.unanswered
    host.script = lambda request, message: None
    host.call("read")
    host.reply(fetch, challenge(401))
    host.advance(0)
    assert (slow.status, stage.issuer.grants.count("refresh_token")) == ("completed", 1)


def test_calls_that_lack_different_scopes_at_once_all_get_them(stage):
    host = Host(stage)
    host.call("read")
    calls = [host.call(name, settle=False) for name in ("write", "admin")]
    host.advance(0)
    assert [call.status for call in calls] == ["completed"] * 2
    assert stage.issuer.logins[-1]["scope"] == "read write admin"


def test_a_refresh_that_meets_an_outage_fails_its_call_and_opens_no_browser(stage):
    host = Host(stage)
    host.call("read")
    stage.issuer.access.clear()
    stage.issuer.answers = [reply(503, {})]
    assert isinstance(host.call("read").outcome, AuthError)
    assert (host.call("read").status, len(stage.issuer.logins)) == ("completed", 1)
