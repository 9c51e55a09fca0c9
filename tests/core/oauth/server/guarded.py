"""A protected server in virtual time, and an authorization server that answers its bytes."""

import base64
import functools
import json
import re
from urllib.parse import parse_qs

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from mcp_core import Open, Principal, Verify, Violation
from mcp_core.oauth.server import JwtVerifier, Protection
from mcp_core.server.entry import Entry
from tests.core.bindings.http_server.site import Site

ISSUER, PUBLIC = "https://login.example", "https://mcp.example/mcp"
WALL = 1_800_000_000
METADATA = "/.well-known/oauth-authorization-server"
ALICE, BOB = Principal("alice"), Principal("bob")


@functools.cache
def private_key(name):
    if name.startswith("rsa"):
        return rsa.generate_private_key(65537, 1024 if name == "rsa-short" else 2048)
    return ed25519.Ed25519PrivateKey.generate() if name == "ed" else ec.generate_private_key(ec.SECP256R1())


def usual_algorithm(name):
    return "RS256" if name.startswith("rsa") else "EdDSA" if name == "ed" else "ES256"


def published(name, **fields):
    algorithm = jwt.get_algorithm_by_name(usual_algorithm(name))
    return {**algorithm.to_jwk(private_key(name).public_key(), as_dict=True), "kid": name, **fields}


def claims(**changes):
    """None removes a claim."""
    usual = {"iss": ISSUER, "aud": PUBLIC, "sub": "alice", "client_id": "app", "exp": WALL + 3600}
    return {name: value for name, value in {**usual, **changes}.items() if value is not None}


def token(key="one", algorithm=None, header=None, **changes):
    payload, header = json.dumps(claims(**changes)).encode(), {"kid": key} if header is None else header
    return jwt.api_jws.encode(payload, private_key(key), algorithm or usual_algorithm(key), header)


def unpadded(value):
    data = value if type(value) is bytes else json.dumps(value).encode()
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def challenge(visit):
    scheme, _, rest = visit.headers["www-authenticate"].partition(" ")
    assert scheme == "Bearer"
    assert re.fullmatch(r'\w+="[^"\\]*"(, \w+="[^"\\]*")*', rest)
    return dict(re.findall(r'(\w+)="([^"]*)"', rest))


class Guarded(Site):
    """Beside `t`, it has the tool `write`, which needs a scope. The issuer is `up`, `down` or `silent`."""

    def __init__(self, protection=None, public_url=PUBLIC, **limits):
        self.issuer_state, self.asked, self.opaque, self._outgoing = "up", [], {}, []
        self.documents = {
            METADATA: {
                "issuer": ISSUER,
                "jwks_uri": f"{ISSUER}/keys",
                "introspection_endpoint": f"{ISSUER}/introspect",
            },
            "/keys": {"keys": [published("one")]},
        }
        protection = protection or Protection(JwtVerifier(ISSUER))
        super().__init__({"protection": protection, "public_url": public_url}, **limits)
        self.hub.set_wall_clock(WALL, now=0)
        self.put(Entry("tools", {"name": "write", "inputSchema": {"type": "object"}}, scopes=["write"]))

    def knock(self, token):
        return self.modern("tools/list", bearer(token))

    def principal(self, token):
        self.modern("tools/call", bearer(token), name="t")
        return self.invoked.pop().principal

    def fetches(self, path="/keys"):
        return sum(asked == path for asked, _ in self.asked)

    def complaints(self):
        return [action.detail for action in self.actions if isinstance(action, Violation)]

    def settle(self):
        super().settle()
        while self.issuer_state != "silent" and (self._take_actions() or self._answer_requests()):
            super().settle()

    def _take_actions(self):
        taken = [action for action in self.actions if isinstance(action, Open | Verify)]
        self.actions[:] = [action for action in self.actions if not isinstance(action, Open | Verify)]
        for action in taken:
            if isinstance(action, Open):
                assert (action.channel.address.host, action.channel.address.port) == ("login.example", 443)
                action.channel.connection_made(now=self.now)
                self._outgoing.append(action.channel)
                continue
            try:
                outcome = action.verifier(action.token)
            except Exception as error:
                outcome = error
            action.answer(outcome, now=self.now)
        return taken

    def _answer_requests(self):
        for channel in self._outgoing:
            if not channel.finished and (request := channel.data_to_send(now=self.now)):
                if self.issuer_state == "down":
                    channel.connection_lost("connection refused", now=self.now)
                else:
                    channel.receive_data(self._response(request.decode()), now=self.now)
                return True
        return False

    def _response(self, request):
        path = request.split()[1]
        self.asked.append((path, request))
        found = self.documents.get(path, 404)
        if path == "/introspect" and path not in self.documents:
            [asked] = parse_qs(request.partition("\r\n\r\n")[2])["token"]
            found = {"active": True, **self.opaque[asked]} if asked in self.opaque else {"active": False}
        status, body = (found, request) if type(found) is int else (200, json.dumps(found))
        return f"HTTP/1.1 {status} X\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
