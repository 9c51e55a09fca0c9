"""Where a server can send us, and where a token can go. All of it is in the pure core."""

import pytest

from mcp_core import Misuse, Open
from mcp_core.bindings.http_client.fetch import HttpResponse, Transfer
from mcp_core.bindings.http_client.pool import Pool
from mcp_core.errors import AuthError
from mcp_core.http import HttpClient, Tcp
from mcp_core.limits import DEFAULT_LIMITS
from mcp_core.machine.agenda import Agenda
from mcp_core.oauth.client import Authorizer, OAuthSettings, log_in
from mcp_core.oauth.client.challenge import Challenge, read_challenge
from mcp_core.oauth.client.renewal import recover

from .issuer import reply
from .stage import URL, site

PRIVATE = ["127.0.0.1", "10.1.2.3", "192.168.0.9", "169.254.0.9", "100.64.0.1", "0.0.0.0", "224.0.0.1"]
PRIVATE += ["::1", "::", "fd00::1", "fe80::1", "fec0::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]
DISGUISED = [
    "localhost",
    "localhost.",
    "a.localhost",
    "2130706433",
    "0x7f.1",
    "0177.0.0.1",
    "10.1",
    "①0.0.0.1",
]


@pytest.mark.parametrize("host", [f"[{one}]" if ":" in one else one for one in PRIVATE] + DISGUISED)
def test_a_public_server_cannot_name_a_private_host(host):
    with pytest.raises(AuthError, match="private address"):
        site().check(f"https://{host}/x", "it")


@pytest.mark.parametrize(
    "url",
    ["https://10.0.0.1/x", "http://as.example/x", "file:///x", "wss://as.example", "https://a@as.example"],
)
@pytest.mark.parametrize(
    "place", ["challenge", "issuer", "authorization_endpoint", "token_endpoint", "registration_endpoint"]
)
def test_every_discovered_url_is_checked_before_it_is_used(stage, place, url):
    if place == "challenge":
        stage.pages[URL] = reply(401, {}, www_authenticate=f'Bearer resource_metadata="{url}"')
    elif place == "issuer":
        stage.document["authorization_servers"] = [url]
    else:
        stage.issuer.metadata[place] = url
    with pytest.raises(AuthError, match=r"private address|not HTTPS|not usable|user name"):
        stage.run(log_in(site()))
    assert {request.url.origin for request in stage.requests} <= {"https://mcp.example", "https://as.example"}
    assert stage.issuer.logins == []


def test_a_discovered_name_must_resolve_to_public_addresses_alone(stage):
    stage.run(log_in(site()))
    agenda = Agenda()
    Transfer(Pool(agenda, DEFAULT_LIMITS), DEFAULT_LIMITS, stage.requests[-1], lambda ending: None)
    address = next(action.channel.address for action in agenda.drain() if isinstance(action, Open))
    assert address.host == "as.example"
    address.check_resolved(["93.184.215.14", "2606:2800:21f::1", "64:ff9b::5db8:d70e"])
    for private in PRIVATE:
        with pytest.raises(ConnectionError, match="private address"):
            address.check_resolved(["93.184.215.14", private])
        Tcp("mcp.example", 443).check_resolved([private])


@pytest.mark.parametrize(
    "trusting",
    [site(allow_private=True), site(issuer="https://10.0.0.1"), site("http://localhost:1/mcp")],
)
def test_private_addresses_are_followed_where_the_user_chose_them(trusting):
    assert not trusting.request("https://10.0.0.1/token", "it").public_only
    with pytest.raises(AuthError, match="not HTTPS"):
        trusting.check("http://10.0.0.1/token", "it")


@pytest.mark.parametrize(
    ("resource", "covers"),
    [
        ("https://mcp.example/mcp", True),
        ("HTTPS://MCP.example:443/mcp/", True),
        ("https://mcp.example", True),
        ("https://mcp.example/m", False),
        ("https://mcp.example/mcp/other", False),
        ("https://mcp.example/mcp?tenant=b", False),
        ("https://mcp.example:8443/mcp", False),
        ("https://bank.example/mcp", False),
        ("urn:other", False),
    ],
)
def test_a_server_can_ask_only_for_a_token_of_its_own(stage, resource, covers):
    stage.document["resource"] = resource
    if covers:
        stage.run(log_in(site()))
        assert stage.issuer.logins[0]["resource"] == stage.issuer.forms[0]["resource"] == resource
    else:
        with pytest.raises(AuthError, match="metadata is for"):
            stage.run(log_in(site()))


def test_no_token_is_got_for_a_server_without_tls(stage):
    with pytest.raises(AuthError, match="not HTTPS"):
        stage.run(recover(site("http://mcp.example/mcp"), Challenge(), None))
    assert stage.requests == []


@pytest.mark.parametrize(
    "settings",
    [
        {"client_secret": "s"},
        {"grant": "client", "client_id": "c"},
        {"issuer": "http://as.example"},
        {"metadata_url": "https://app.example"},
        {"scopes": ("two words",)},
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(settings):
    with pytest.raises(Misuse):
        OAuthSettings(**settings)


def test_auth_does_not_silently_replace_the_users_own_header():
    with pytest.raises(Misuse, match="Authorization header"):
        HttpClient(URL, {"Authorization": "x"}, auth=Authorizer(URL, OAuthSettings()))


@pytest.mark.parametrize(
    ("status", "header", "expected"),
    [
        (401, "", Challenge()),
        (401, 'Basic realm="Bearer x"', None),
        (401, 'Negotiate abc==, Basic scope="no", bearer Scope = "a  b"', Challenge(scopes=("a", "b"))),
        (401, r'Bearer realm="x\", scope=\"no", error=invalid_token', Challenge("invalid_token")),
        (401, "Bearer resource_metadata=https://a/b?c=d", Challenge(metadata_url="https://a/b?c=d")),
        (401, "Negotiate bearer", None),
        (401, 'OAuth resource_metadata="https://a/b"', Challenge(metadata_url="https://a/b")),
        (401, 'resource_metadata="https://a/b", scope=c', Challenge("", ("c",), "https://a/b")),
        (401, "Bearer scope==", Challenge()),
        (401, 'DPoP algs="ES256"', Challenge(dpop_only=True)),
        (403, 'Bearer error="insufficient_scope", scope="a"', Challenge("insufficient_scope", ("a",))),
        (403, "Bearer", None),
        (400, "Bearer", None),
    ],
)
def test_challenges_are_read_by_the_grammar(status, header, expected):
    assert read_challenge(HttpResponse(status, {"www-authenticate": header})) == expected
