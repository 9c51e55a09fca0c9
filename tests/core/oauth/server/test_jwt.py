import hashlib
import hmac

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given
from hypothesis import strategies as st

from mcp_core import Misuse
from mcp_core.http import HttpSettings
from mcp_core.oauth.server import JwtVerifier, Protection

from .guarded import (
    ISSUER,
    METADATA,
    PUBLIC,
    WALL,
    Guarded,
    bearer,
    challenge,
    claims,
    private_key,
    published,
    token,
    unpadded,
)


def refusal(site, token):
    visit = site.knock(token)
    assert (visit.status, challenge(visit)["error"]) == (401, "invalid_token")
    assert token.encode() not in visit.pull()
    return challenge(visit)["error_description"]


def with_keys(*keys, **options):
    site = Guarded(Protection(JwtVerifier(ISSUER, **options)))
    site.documents["/keys"] = {"keys": list(keys)}
    return site


@pytest.mark.parametrize(("key", "algorithm"), [("one", None), ("rsa", None), ("rsa", "PS512"), ("ed", None)])
def test_a_good_token_gives_its_principal(key, algorithm):
    site = with_keys(published(key))
    who = site.principal(token(key, algorithm, scope="a b", email="a@example.com"))
    assert (who.identity, who.scopes, who.expires_at) == ([ISSUER, "alice", "app"], {"a", "b"}, WALL + 3600)
    assert who.claims["email"] == "a@example.com"
    site.assert_empty()


def test_another_claim_can_hold_the_audience():
    site = with_keys(published("one"), audience="app", audience_claim="client_id")
    assert site.principal(token(aud=None, token_use="access")).subject == "alice"
    assert "not issued for this server" in refusal(site, token(aud="app", client_id="other"))
    assert "not an access token" in refusal(site, token(aud="app", token_use="id"))


@pytest.mark.parametrize(
    "options", [{"audience_claim": "client_id"}, {"audience": "a", "audience_claim": ""}]
)
def test_an_audience_claim_needs_a_name_and_an_audience(options):
    with pytest.raises(Misuse, match="audience_claim"):
        JwtVerifier(ISSUER, **options)


def test_the_other_spellings_of_scopes_clients_and_audiences_are_read():
    who = Guarded().principal(
        token(sub=None, client_id=None, azp="job", scp=["a"], aud=["x", "HTTPS://MCP.example:443/mcp/"])
    )
    assert (who.identity, who.scopes) == ([ISSUER, "job", "job"], {"a"})


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"aud": "https://other.example/mcp"}, "not issued for this server"),
        ({"aud": "https://mcp.example"}, "not issued for this server"),
        ({"aud": PUBLIC + "/more"}, "not issued for this server"),
        ({"aud": PUBLIC + "?tenant=2"}, "not issued for this server"),
        ({"aud": "http://localhost/mcp"}, "not issued for this server"),  # Although that is the Host.
        ({"aud": None}, "not issued for this server"),
        ({"iss": "https://other.example"}, "another issuer"),
        ({"iss": ISSUER + "/"}, "another issuer"),
        ({"iss": None}, "another issuer"),
        ({"exp": WALL}, "expired"),
        ({"exp": None}, "no expiry"),
        ({"exp": str(WALL + 60)}, "must be numbers"),
        ({"nbf": WALL + 120}, "not valid yet"),
        ({"token_use": "id"}, "not an access token"),
        ({"typ": "Refresh"}, "not an access token"),
        ({"header": {"kid": "one", "typ": "oauth-id-jag+jwt"}}, "not an access token"),
        ({"cnf": {"jkt": "x"}}, "bound to a key"),
        ({"sub": None, "client_id": None}, "neither a subject"),
        ({"sub": {"a": 1}}, "must be strings"),
    ],
)
def test_a_signed_token_is_refused_for_its_claims(changes, reason):
    assert reason in refusal(Guarded(), token(**changes))


@pytest.mark.parametrize("kind", ["JWT", "at+jwt", "application/AT+JWT"])
def test_the_usual_marks_of_an_access_token_are_accepted(kind):
    marked = token(header={"kid": "one", "typ": kind}, typ="Bearer", token_use="access")
    assert Guarded().knock(marked).status == 200


@pytest.mark.parametrize("name", ["none", "None", "", None, ["ES256"]])
def test_an_unsigned_token_is_refused(name):
    unsigned = f"{unpadded({'alg': name, 'kid': 'one'})}.{unpadded(claims())}."
    assert "algorithm" in refusal(Guarded(), unsigned)


def test_a_token_whose_signature_was_cut_off_or_whose_claims_were_changed_is_refused():
    head, body, signature = token().split(".")
    assert "signature" in refusal(Guarded(), f"{head}.{body}.")
    assert "signature" in refusal(Guarded(), f"{head}.{unpadded(claims(sub='root'))}.{signature}")


def test_a_public_key_cannot_be_used_as_a_shared_secret():
    secret = private_key("rsa").public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    signed = f"{unpadded({'alg': 'HS256', 'kid': 'rsa'})}.{unpadded(claims())}"
    forged = f"{signed}.{unpadded(hmac.digest(secret, signed.encode(), hashlib.sha256))}"
    site = with_keys(published("rsa"), {"kty": "oct", "kid": "rsa", "k": unpadded(secret)})
    assert "algorithm" in refusal(site, forged)


def test_a_key_is_used_only_with_its_own_algorithm_and_the_allowed_ones():
    assert "keys" in refusal(with_keys(published("rsa", alg="RS256")), token("rsa", "PS256"))
    assert "keys" in refusal(with_keys(published("rsa")), token(header={"kid": "rsa"}))
    assert "algorithm" in refusal(with_keys(published("rsa"), algorithms="RS256"), token("rsa", "RS384"))


def test_keys_that_a_token_brings_along_are_ignored():
    site = Guarded()
    header = {"jwk": published("own"), "jku": f"{ISSUER}/own"}
    assert "keys" in refusal(site, token("own", header=header))
    assert site.fetches("/own") == 0


@pytest.mark.filterwarnings("ignore:The RSA key")
def test_unfit_keys_are_skipped_and_spoil_no_others():
    broken = [7, {}, {**published("two"), "x": "!"}, {**published("rsa"), "n": 5}]
    site = with_keys(*broken, published("rsa-short"), published("enc", use="enc"), published("one"))
    assert [site.knock(token(key)).status for key in ("one", "rsa-short", "enc")] == [200, 401, 401]


def test_keys_are_fetched_once_for_many_tokens_that_arrive_together():
    site = Guarded()
    site.issuer_state = "silent"
    visits = [site.knock(token(sub=f"user{number}")) for number in range(20)]
    site.issuer_state = "up"
    site.settle()
    assert {visit.status for visit in visits} == {site.knock(token()).status} == {200}
    assert (site.fetches(METADATA), site.fetches()) == (1, 1)


@pytest.mark.parametrize("header", [None, {}])
def test_a_new_key_is_fetched_when_a_token_uses_it_and_the_old_one_is_dropped(header):
    site = Guarded()
    assert site.knock(token(header=header)).status == 200
    site.documents["/keys"] = {"keys": [published("two")]}
    site.wait(5)
    assert site.knock(token("two", header=header)).status == 200
    assert site.knock(token(sub="bob", header=header)).status == 401


def test_unknown_keys_cause_one_fetch_an_interval():
    site = Guarded()
    for number in range(100):
        assert site.knock(token(header={"kid": f"made-up-{number}"})).status == 401
        site.wait(0.125)
    assert site.fetches() == 3


def test_a_withdrawn_key_stops_working_at_the_age_limit():
    site = Guarded()
    assert site.knock(token()).status == 200
    site.documents["/keys"] = {"keys": [published("two")]}
    site.wait(600)
    assert site.knock(token()).status == 401


def test_an_outage_is_a_503_once_the_keys_are_too_old_and_ends_by_itself():
    site = Guarded()
    site.knock(token())
    site.issuer_state = "down"
    site.wait(60)
    assert [site.knock(token(key)).status for key in ("two", "one")] == [503, 200]
    site.wait(600)
    visit = site.knock(token())
    assert (visit.status, "www-authenticate" in visit.headers) == (503, False)
    assert "connection refused" in site.complaints()[-1]
    site.issuer_state = "up"
    assert site.knock(token()).status == 503
    site.wait(5)
    assert site.knock(token()).status == 200


@pytest.mark.parametrize(
    ("path", "document", "complaint"),
    [
        (METADATA, 404, "no metadata"),
        (METADATA, 502, "HTTP 502"),
        (METADATA, {"issuer": "https://other.example", "jwks_uri": f"{ISSUER}/keys"}, "names the issuer"),
        (METADATA, {"issuer": ISSUER}, "no jwks_uri"),
        (METADATA, {"issuer": ISSUER, "jwks_uri": "http://login.example/keys"}, "https://"),
        (METADATA, {"issuer": ISSUER, "jwks_uri": "https://127.0.0.1/keys"}, "on this machine"),
        ("/keys", [], "JSON object"),
        ("/keys", {"keys": 1}, "no usable key"),
        ("/keys", {"pad": "x" * 2**20}, "larger than"),
    ],
)
def test_an_issuer_that_misbehaves_lets_nobody_in(path, document, complaint):
    site = Guarded()
    site.documents[path] = document
    assert site.knock(token()).status == 503
    assert complaint in site.complaints()[0]


def test_openid_discovery_is_the_fallback_and_a_given_url_needs_none():
    site = Guarded()
    site.documents["/.well-known/openid-configuration"] = site.documents.pop(METADATA)
    direct = with_keys(published("one"), jwks_url=f"{ISSUER}/keys", audience="api://mine")
    assert [site.knock(token()).status, direct.knock(token(aud="api://mine")).status] == [200, 200]
    assert (direct.knock(token()).status, len(direct.asked)) == (401, 1)


def test_a_remembered_token_still_expires():
    site, brief = Guarded(), token(exp=WALL + 10)
    assert site.knock(brief).status == 200
    site.wait(10)
    assert "expired" in refusal(site, brief)


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.sampled_from(["ES256", "one"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
_FIELDS = st.sampled_from(["alg", "kid", "crit", "b64", "aud", "sub", "exp", "nbf", "scope", "azp"])


@given(st.dictionaries(_FIELDS, _JSON, max_size=3), st.text("ab.-=!", max_size=6))
def test_no_token_raises(odd, signature):
    site = Guarded()
    forged = f"{unpadded({'alg': 'ES256', **odd})}.{unpadded(claims())}.{signature}"
    assert site.knock(forged).status == 401
    assert site.modern("tools/list", bearer(token(**odd))).status in (200, 401)


@pytest.mark.parametrize(
    "make",
    [
        lambda: JwtVerifier("http://login.example"),
        lambda: JwtVerifier(ISSUER, algorithms=["HS256"]),
        lambda: JwtVerifier(ISSUER, algorithms=["none"]),
        lambda: JwtVerifier(ISSUER, audience=""),
        lambda: HttpSettings(protection=Protection(JwtVerifier(ISSUER))),
        lambda: Protection(),
        lambda: Protection(JwtVerifier(ISSUER), scopes=['a"b']),
    ],
)
def test_unsafe_settings_are_refused_at_once(make):
    with pytest.raises(Misuse):
        make()
