"""Flows and sessions in virtual time. No socket is opened, and no name is resolved."""

import json

from mcp_core import Authorize, CallError, ClientSession, ConnectionLost, Open, Violation
from mcp_core.bindings.http_client.fetch import HttpRequest, HttpResponse
from mcp_core.entropy import Entropy
from mcp_core.http import HttpClient
from mcp_core.oauth.client import Authorizer, OAuthSettings, Site, effects

from .issuer import Issuer, reply

URL = "https://mcp.example/mcp"
METADATA = "https://mcp.example/.well-known/oauth-protected-resource/mcp"
REDIRECT = "http://127.0.0.1:5000/callback"
EPOCH = 1_800_000_000


def site(url=URL, **settings):
    return Site.at(url, OAuthSettings(**settings))


class Stage:
    """A store, a clock, a user, an authorization server, and the documents of a protected server."""

    def __init__(self):
        self.now = 0.0
        self.issuer = Issuer("https://as.example")
        self.issuers = [self.issuer]
        self.document = {"resource": URL, "authorization_servers": [self.issuer.origin]}
        self.pages = {}
        self.store, self.requests, self.attested = {}, [], []
        self.user = lambda url: next(one for one in self.issuers if url.startswith(one.origin)).approve(url)
        self.before_request = lambda request: None
        self._entropy = Entropy(b"stage")

    def run(self, flow):
        step, value = flow.send, None
        while True:
            try:
                effect = step(value)
            except StopIteration as end:
                return end.value
            try:
                step, value = flow.send, self._perform(effect)
            except CallError as error:
                step, value = flow.throw, error

    def _perform(self, effect):
        match effect:
            case HttpRequest():
                self.requests.append(effect)
                self.before_request(effect)
                return HttpResponse(*self._answer(effect))
            case effects.Now():
                return EPOCH + self.now
            case effects.Random(size):
                return self._entropy.take(size)
            case effects.Read(key):
                return json.loads(self.store.get(key, "null"))
            case effects.Write(key, None):
                self.store.pop(key, None)
            case effects.Write(key, record):
                self.store[key] = json.dumps(record)
            case effects.Locked(_, flow):
                return self.run(flow)
            case effects.Listen():
                return REDIRECT
            case effects.Visit(url):
                return self.user(url)
            case effects.Attest(audience):
                self.attested.append(audience)
                return "proof-of-identity"

    def _answer(self, request):
        if (url := str(request.url)) in self.pages:
            if isinstance(self.pages[url], Exception):
                raise self.pages[url]
            return self.pages[url]
        if url == METADATA:
            return reply(200, self.document)
        for issuer in self.issuers:
            if request.url.origin == issuer.origin:
                return issuer.handle(request.url.target, request.headers, request.body)
        if request.url.origin != "https://mcp.example":
            raise ConnectionLost("there is no such host on this stage")
        return reply(404, {})


class Host:
    """A client of a stateless server. The tool `open` needs no token, and any other the scope of its name."""

    def __init__(self, stage, revision="2026-07-28", **settings):
        self.stage = stage
        self.away = False
        """The user has not come back from the browser yet."""
        self.errands, self.seen, self.unanswered, self.violations = [], [], [], []
        self.script = lambda request, message: None
        self.binding = HttpClient(URL, auth=Authorizer(URL, OAuthSettings(**settings)))
        self.session = ClientSession({"name": "host"}, seed=b"host", link=self.binding, revisions=revision)
        self.binding.start(self.session, now=stage.now)

    def call(self, name, *, settle=True, **options):
        call = self.session.request("tools/call", {"name": name}, now=self.stage.now, **options)
        if settle:
            self.advance(0)
        return call

    def sent(self, method):
        """The Authorization header of each such request."""
        return [headers.get("authorization") for name, headers in self.seen if name == method]

    def advance(self, seconds):
        end = self.stage.now + seconds
        while True:
            self._settle()
            if (when := self.session.deadline()) is None or when > end:
                self.stage.now = end
                return
            self.stage.now = max(self.stage.now, when)
            self.session.handle_timeout(now=self.stage.now)

    def _settle(self):
        while True:
            actions = self.session.drain()
            self.errands += [action.errand for action in actions if isinstance(action, Authorize)]
            self.violations += [action for action in actions if isinstance(action, Violation)]
            for action in actions:
                if isinstance(action, Open):
                    self._serve(action.channel)
            due = [errand for errand in self.errands if not (errand.attended and self.away)]
            if not actions and not due:
                return
            for errand in [] if actions else due:
                self.errands.remove(errand)
                try:
                    outcome = None if errand.cancelled else self.stage.run(errand.flow)
                except CallError as error:
                    outcome = error
                errand.finish(outcome, now=self.stage.now, wall=EPOCH + self.stage.now)

    def _serve(self, fetch):
        request = fetch.address
        message = json.loads(request.body or "{}")
        self.seen.append((message.get("method", request.method), {**request.headers}))
        answer = self.script(request, message) or self._answer(request, message)
        if answer == "silence":
            self.unanswered.append(fetch)
        else:
            self.reply(fetch, answer)

    def reply(self, fetch, answer):
        (status, headers, body), now = answer, self.stage.now
        fetch.receive_head(status, {"content-type": "application/json", **headers}.items(), now=now)
        fetch.receive_data(body, now=now)
        fetch.receive_eof(now=now)

    def _answer(self, request, message):
        name, token = message.get("params", {}).get("name"), request.headers.get("authorization", "")
        scopes = self.stage.issuer.access.get(token.partition(" ")[2])
        if name not in (None, "open"):
            if scopes is None:
                return challenge(401, f'scope="{name}"')
            if name not in scopes:
                return challenge(403, f'error="insufficient_scope", scope="{name}"')
        if "id" not in message:
            return (202 if message else 405), {}, b""
        result = {
            "resultType": "complete",
            "supportedVersions": ["2026-07-28"],
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "content": [],
            "tools": [{"name": "open" if scopes is None else "mine", "inputSchema": {"type": "object"}}],
            "ttlMs": 10**7,
            "cacheScope": "private",
        }
        return reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": result}, mcp_session_id="s")


def challenge(status, parameters='realm="mcp"', **headers):
    return reply(
        status, {}, www_authenticate=f'Bearer {parameters}, resource_metadata="{METADATA}"', **headers
    )
