"""A protected server with the authorization server that is built into the official SDK, 1.x or 2.x.

The SDK serves and checks every request. This only keeps its records, and approves every login.
"""

import itertools
import socket
import sys
import time

import uvicorn
from mcp.server.auth import provider as records
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.responses import JSONResponse

if sys.argv[1] == "1":
    from mcp.server.fastmcp import FastMCP as Server
else:
    from mcp.server.mcpserver import MCPServer as Server


class Records:
    def __init__(self):
        self.codes, self.access, self.refresh, self.events = {}, {}, {}, []
        self.serial = itertools.count()
        self.clients = {
            method: OAuthClientInformationFull(
                client_id=method,
                client_secret="a b+c/d",
                token_endpoint_auth_method=method,
                redirect_uris=["http://127.0.0.1:1456/callback"],
                scope="read write",
            )
            for method in ("client_secret_basic", "client_secret_post")
        }

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.events.append(f"register {client_info.scope}")
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = f"code-{next(self.serial)}"
        fields = params.model_dump(exclude={"state"})
        self.codes[code] = records.AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **fields
        )
        return records.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self.issue("login", authorization_code)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self.issue("refresh", self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.events.append("revoke")

    def issue(self, event, grant):
        self.events.append(f"{event} {' '.join(grant.scopes)}")
        access, refresh = (f"{kind}-{next(self.serial)}" for kind in ("access", "refresh"))
        terms = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = records.AccessToken(token=access, **terms)
        self.refresh[refresh] = records.RefreshToken(token=refresh, **terms)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


listener, kept = socket.create_server(("127.0.0.1", 0)), Records()
origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
settings = AuthSettings(
    issuer_url=origin,
    resource_server_url=f"{origin}/mcp",
    validate_token_resource=True,
    required_scopes=["read"],
    client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=["read", "write"]),
    revocation_options=RevocationOptions(enabled=True),
)
server = Server("protected", auth_server_provider=kept, auth=settings, log_level="ERROR")


@server.tool()
def hello() -> str:
    return "hello"


@server.custom_route("/events", ["GET"])
async def events(request):
    seen, kept.events = kept.events, []
    return JSONResponse(seen)


@server.custom_route("/expire", ["GET"])
async def expire(request):
    kept.access.clear()
    return JSONResponse(None)


inner = server.streamable_http_app()


async def app(scope, receive, send):
    """The SDK has no scopes for one tool, so a request with `X-Needs` is challenged here."""
    headers = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
    token = kept.access.get(headers.get("authorization", "").removeprefix("Bearer "))
    if token and (needed := headers.get("x-needs", "read")) not in token.scopes:
        challenge = {"www-authenticate": f'Bearer error="insufficient_scope", scope="{needed}"'}
        return await JSONResponse(None, 403, challenge)(scope, receive, send)
    await inner(scope, receive, send)


print(origin, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1)).run([listener])
