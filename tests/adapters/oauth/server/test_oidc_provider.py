import pytest

from mcp_adapters import Introspection, JwtVerifier, Protection

from .hosts import HOSTS, call, hosted

pytestmark = pytest.mark.xdist_group("token-issuer")
PUBLIC = "https://mcp.example/mcp"


def introspection(provider, secret="resource-secret"):
    return Introspection(provider.url, client_id="resource", client_secret=secret)


@pytest.mark.parametrize("host", HOSTS)
def test_its_tokens_are_accepted_as_jwts_and_by_introspection(provider, host):
    protection = Protection(JwtVerifier(provider.url), introspection(provider), scopes="read")
    with hosted(host, protection, PUBLIC) as url:
        for client in ("signed", "opaque"):
            reader = provider.token(client, PUBLIC)
            assert reader.count(".") == (2 if client == "signed" else 0)
            assert [call(url, reader), call(url, reader, "erase")] == [client, 403]
            assert call(url, provider.token(client, PUBLIC, "read write"), "erase") == "erased"
            assert call(url, provider.token(client, "https://other.example/mcp")) == 401


def test_a_revoked_token_is_refused(provider):
    token = provider.token("opaque", PUBLIC)
    with hosted("asyncio", Protection(introspection(provider), cache_ttl=0), PUBLIC) as url:
        assert call(url, token) == "opaque"
        provider.post("/token/revocation", "opaque", {"token": token})
        assert call(url, token) == 401


def test_our_own_wrong_secret_is_not_blamed_on_the_client(provider, caplog):
    with hosted("asyncio", Protection(introspection(provider, "wrong")), PUBLIC) as url:
        assert call(url, provider.token("opaque", PUBLIC)) == 503
    assert "/token/introspection answered with HTTP 401" in caplog.text
