"""A WebSocket's handshake is the request that is challenged, and that carries the token."""

from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, RejectConnection

from mcp_core import Authorize, ClientSession, Open
from mcp_core.bindings.http_client.websocket import WebSocketClient
from mcp_core.errors import LoginRequired
from mcp_core.oauth.client import Authorizer, OAuthSettings

from .stage import EPOCH, URL, challenge


class Socket:
    """A client, and a server that upgrades only for a token that the stage's issuer gave."""

    def __init__(self, stage, **settings):
        url = URL.replace("https", "wss")
        self.stage, self.tokens = stage, []
        self.binding = WebSocketClient(url, auth=Authorizer(url, OAuthSettings(**settings)))
        self.client = ClientSession({"name": "host"}, seed=b"host", link=self.binding)
        self.binding.start(self.client, now=0)
        self.ready = self.client.wait_ready(now=0)

    def settle(self):
        while actions := self.client.drain():
            for action in actions:
                if isinstance(action, Authorize):
                    action.errand.finish(self.stage.run(action.errand.flow), now=0, wall=EPOCH)
                elif isinstance(action, Open):
                    self._serve(action.channel)
        return self

    def _serve(self, channel):
        server = WSConnection(ConnectionType.SERVER)
        channel.connection_made(now=0)
        server.receive_data(channel.data_to_send(now=0))
        [request] = server.events()
        self.tokens.append(dict(request.extra_headers).get(b"authorization", b"").decode())
        if self.tokens[-1].removeprefix("Bearer ") in self.stage.issuer.access:
            channel.receive_data(server.send(AcceptConnection("mcp")), now=0)
            return
        status, headers, _ = challenge(401)
        fields = [(name.encode(), value.encode()) for name, value in headers.items()]
        channel.receive_data(server.send(RejectConnection(status, fields)), now=0)
        channel.connection_lost("closed", now=0)


def test_a_challenged_handshake_is_made_again_after_the_login(stage):
    socket = Socket(stage).settle()
    [token] = stage.issuer.access
    assert (socket.tokens, socket.ready.outcome) == (["", f"Bearer {token}"], None)
    assert socket.binding.channel.data_to_send(now=0), "the session has begun"


def test_a_host_with_no_user_is_told_that_a_login_is_needed(stage):
    assert isinstance(Socket(stage, interactive=False).settle().ready.outcome, LoginRequired)


def test_closing_ends_what_the_handshake_waits_for(stage):
    socket = Socket(stage)
    [waiting] = socket.client.drain()
    socket.client.close(now=0)
    assert waiting.errand.cancelled and socket.client.deadline() is None
