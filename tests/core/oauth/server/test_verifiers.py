import base64
import datetime

import pytest

from mcp_core import Misuse, Principal, Verify
from mcp_core.oauth.server import Introspection, InvalidToken, JwtVerifier, Protection, StaticTokens

from .guarded import ALICE, ISSUER, WALL, Guarded, challenge, claims, token

SECRET = "s3cret+/token=0123456789"


def introspecting(**options):
    site = Guarded(Protection(Introspection(ISSUER, client_id="a b", client_secret="c:d"), **options))
    site.opaque[SECRET] = claims(scope="read")
    return site


def test_introspection_asks_as_this_server_and_gives_the_principal():
    site = introspecting()
    who = site.principal(SECRET)
    assert (who.identity, who.scopes) == ([ISSUER, "alice", "app"], {"read"})
    assert f"authorization: Basic {base64.b64encode(b'a%20b:c%3Ad').decode()}\r\n" in site.asked[-1][1]
    site.assert_empty()


@pytest.mark.parametrize(
    "changes",
    [
        {"active": False},
        {"active": "true"},
        {"aud": None},
        {"aud": "https://other.example/mcp"},
        {"iss": "https://other.example"},
        {"exp": WALL - 1},
        {"token_type": "refresh_token"},
    ],
)
def test_what_the_issuer_says_of_a_token_is_checked(changes):
    site = introspecting()
    site.opaque[SECRET] = claims(**changes)
    assert site.knock(SECRET).status == 401


@pytest.mark.parametrize(("ttl", "statuses"), [(30, [200, 200, 401]), (0, [200, 401, 401])])
def test_a_revocation_is_seen_after_the_cache_ttl(ttl, statuses):
    site, seen = introspecting(cache_ttl=ttl), []
    for _ in statuses:
        seen.append(site.knock(SECRET).status)
        site.opaque.clear()
        site.wait(15)
    assert seen == statuses


@pytest.mark.parametrize("status", [401, 500])
def test_a_failed_introspection_is_a_503_and_one_complaint_without_the_token(status):
    site = introspecting()
    site.documents["/introspect"] = status  # Its body repeats the request.
    visits = [site.knock(SECRET) for _ in range(3)]
    assert {visit.status for visit in visits} == {503}
    [complaint] = site.complaints()
    assert f"HTTP {status}" in complaint
    assert "s3cret" not in complaint + visits[0].pull().decode()


def test_introspection_can_find_the_audience_in_another_claim():
    options = {"client_id": "a", "client_secret": "b", "audience": "app", "audience_claim": "client_id"}
    site = Guarded(Protection(Introspection(ISSUER, **options)))
    site.opaque |= {SECRET: claims(aud=None), "other": claims(aud="app", client_id="other")}
    assert (site.principal(SECRET).client_id, site.knock("other").status) == ("app", 401)


def test_a_static_token_must_match_exactly():
    site = Guarded(Protection(StaticTokens({SECRET: "alice", "b" * 16: Principal("bob", scopes="x y")})))
    assert (site.principal(SECRET), site.principal("b" * 16).scopes) == (ALICE, {"x", "y"})
    assert {site.knock(wrong).status for wrong in (SECRET[:-1], SECRET + "0", SECRET.upper())} == {401}


@pytest.mark.parametrize("tokens", [{}, [SECRET], {"s3cret": "a"}, {SECRET + " ": "a"}, {SECRET: None}])
def test_bad_static_tokens_are_refused_without_being_shown(tokens):
    with pytest.raises(Misuse) as caught:
        StaticTokens(tokens)
    assert "s3cret" not in str(caught.value)


def test_verifiers_are_asked_in_order_and_one_that_is_down_does_not_stop_the_next():
    site = Guarded(Protection(JwtVerifier(ISSUER), {token(sub="x", key="ed"): ALICE, SECRET: ALICE}.get))
    assert [site.knock(each).status for each in (token(), SECRET, "other")] == [200, 200, 401]
    site.issuer_state = "down"
    site.wait(600)
    assert [site.knock(each).status for each in (token(), token(sub="x", key="ed"))] == [503, 200]


def test_a_function_can_give_its_reason_which_stays_text_and_loses_the_token():
    def verify(token):
        raise InvalidToken(f'"{token}" is\r\nsuspended')

    visit = Guarded(Protection(verify)).knock(SECRET)
    assert (visit.status, challenge(visit)["error_description"]) == (401, "?[token]? is??suspended")


@pytest.mark.parametrize(
    ("verify", "complaint"),
    [
        ({}.__getitem__, "KeyError at"),
        (bool, "not bool"),
        (str, "not str"),
        (lambda token: Principal("ann", expires_at=datetime.datetime(2030, 1, 1)), "not a datetime"),
        (lambda token: Principal(7), "are strings"),
    ],
)
def test_a_function_that_fails_lets_nobody_in(verify, complaint):
    site = Guarded(Protection(verify))
    assert site.knock(SECRET).status == 503
    assert complaint in site.complaints()[0]
    assert "s3cret" not in site.complaints()[0]


def test_a_silent_verifier_is_asked_once_given_up_on_and_not_heard_later():
    site = Guarded(Protection(lambda token: ALICE), verifications=2)
    site.issuer_state = "silent"
    visits = [site.knock(SECRET) for _ in range(3)]
    assert [visit.status for visit in visits] == [None, None, 503]
    assert "verifications" in visits[2].error()["message"]
    [action] = [action for action in site.actions if isinstance(action, Verify)]
    assert "s3cret" not in repr(action)
    site.wait(10)
    action.answer(ALICE, now=site.now)
    assert [visit.status for visit in visits] == [503] * 3
    assert "verify_timeout" in site.complaints()[0]
    assert site.knock(SECRET).status is None


def test_only_so_many_tokens_are_remembered():
    asked = []
    site = Guarded(Protection(lambda token: asked.append(token) or ALICE), known_tokens=2)
    for each in "abcba":
        site.knock(each)
    assert asked == list("abca")


def test_closing_leaves_nothing_of_a_check_that_is_under_way():
    site = Guarded(Protection(JwtVerifier(ISSUER), lambda token: ALICE))
    site.issuer_state = "silent"
    site.knock(token())
    site.assert_empty()


def test_requests_that_shared_one_verification_all_give_back_their_room():
    site = Guarded(Protection(JwtVerifier(ISSUER)), verifications=2)
    for subject in ("alice", "bob", "carol"):
        site.issuer_state = "silent"
        site.wait(site.hub.limits.key_age)
        visits = [site.knock(same) for same in [token(sub=subject, exp=WALL + 10**6)] * 2]
        site.issuer_state = "up"
        site.settle()
        assert [visit.status for visit in visits] == [200, 200]
