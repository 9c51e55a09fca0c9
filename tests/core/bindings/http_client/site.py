"""An HTTP server that the test plays, on a virtual clock: through `Fetch`, or as bytes through `Pool`.

It answers as a plain server of its era would, except for the methods in `held`, which wait for the test.
"""

import json

import h11

from mcp_core import ClientSession, Limits, Open, Wake
from mcp_core.bindings.http_client.pool import Pool
from mcp_core.http import Fetch, HttpClient
from mcp_core.machine.agenda import Agenda
from mcp_core.testing import Clock

OLD, NEW, LEGACY = "2025-11-25", "2026-07-28", "2024-11-05"
ERAS = [OLD, NEW]
URL = "http://mcp.test/mcp"
JSON, SSE = {"content-type": "application/json"}, {"content-type": "text/event-stream"}
DONE = {"content": []}
CAPABILITIES = {"tools": {"listChanged": True}, "resources": {"subscribe": True}, "logging": {}}


def error(code, message="no", id=None, **fields):
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message, **fields}}


def notice(method, /, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


def names(call):
    return [tool["name"] for tool in call.outcome["tools"]]


class Exchange:
    def __init__(self, site, channel, verb, target, headers, body):
        self.site, self.channel, self.verb, self.target, self.headers = site, channel, verb, target, headers
        self.message = json.loads(body) if body else {}
        self.id, self.params = self.message.get("id"), self.message.get("params", {})
        self.method = self.message.get("method", "answer") if body else verb
        self.at = site.now
        self.ended = False

    @property
    def open(self):
        return not self.ended and not self.channel.finished

    def head(self, status=200, headers=SSE):
        if isinstance(self.channel, Fetch):
            self.channel.receive_head(status, headers.items(), now=self.site.now)
        else:
            lines = [f"HTTP/1.1 {status} X", "transfer-encoding: chunked", *map(": ".join, headers.items())]
            self.raw("\r\n".join([*lines, "", ""]).encode("latin-1"))
        self.site.settle()
        return self

    def raw(self, data):
        self.channel.receive_data(data, now=self.site.now)
        self.site.settle()
        return self

    def data(self, data):
        return self.raw(data if isinstance(self.channel, Fetch) else b"%x\r\n%s\r\n" % (len(data), data))

    def event(self, message, id=None):
        return self.data(f"{f'id: {id}' if id else ':'}\ndata: {json.dumps(message)}\n\n".encode())

    def end(self):
        self.ended = True
        if isinstance(self.channel, Fetch):
            self.channel.receive_eof(now=self.site.now)
            self.site.settle()
        else:
            self.raw(b"0\r\n\r\n")

    def cut(self):
        self.ended = True
        self.channel.connection_lost("the connection was reset", now=self.site.now)
        self.site.settle()

    def respond(self, status, body=b"", headers=JSON):
        self.head(status, headers)
        if body:
            self.data(body if type(body) is bytes else json.dumps(body).encode())
        self.end()

    def response(self, result=DONE):
        hints = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
        return {"jsonrpc": "2.0", "id": self.id, "result": {**hints, **result}}

    def answer(self, result=DONE, **headers):
        self.respond(200, self.response(result), {**JSON, **headers})


class Site:
    def __init__(self, era, pooled, *, url=URL, held=(), limits=None, proxies=None, binding=None, **options):
        self.era, self.held, self.down = era, set(held), False
        self.tools = [{"name": "t", "inputSchema": {"type": "object"}}]
        self.session_id, self.sessions = None, 0
        self.stream = None
        """The latest GET or listen that was accepted."""
        self.log, self.channels, self.actions = [], [], []
        self.clock, self.limits = Clock(), Limits(**limits or {})
        self._unseen, self._waiting, self._settling = [], [], False
        pool = Pool(Agenda(), self.limits, proxies) if pooled else None
        self.binding = HttpClient(url, transport=pool, **binding or {})
        self.client = ClientSession(
            {"name": "host"}, seed=b"seed", link=self.binding, limits=self.limits, **options
        )
        self.binding.start(self.client, now=0)
        self.ready = self.client.wait_ready(now=0)
        self.wait(0)

    @property
    def now(self):
        return self.clock.now

    def do(self, method, *args, **options):
        outcome = getattr(self.client, method)(*args, now=self.now, **options)
        self.wait(0)
        return outcome

    def wait(self, seconds):
        self.settle()
        self.clock.advance(seconds, self)

    def deadline(self):
        return self.client.deadline()

    def handle_timeout(self, *, now):
        self.client.handle_timeout(now=now)
        self.settle()

    def take(self, method):
        """The one held exchange of this method."""
        (exchange,) = self.take_all(method)
        return exchange

    def take_all(self, method):
        self.wait(0)
        taken = [exchange for exchange in self._waiting if exchange.method == method]
        self._waiting = [exchange for exchange in self._waiting if exchange.method != method]
        return taken

    def start_call(self, *args, **options):
        self.held.add("tools/call")
        return self.do("call_tool", "t", *args, **options), self.take("tools/call")

    def sent(self, method):
        return [exchange for exchange in self.log if exchange.method == method]

    def seen(self, kind):
        return [action for action in self.actions if isinstance(action, kind)]

    def restart(self, era=None, *, quietly=False):
        """With `quietly` its streams still look open, as they do behind a proxy."""
        self.era, self.session_id = era or self.era, None
        for exchange in [] if quietly else [exchange for exchange in self.log if exchange.open]:
            exchange.cut()

    def check_close(self):
        self.do("close")
        self.wait(self.limits.exit_timeout)
        assert self.client.deadline() is None
        assert [channel for channel in self.channels if not channel.finished] == []
        assert not self.binding.posts

    def settle(self):
        if self._settling:
            return
        self._settling = True
        while (actions := self.client.drain()) or self._unseen:
            for action in actions:
                self._perform(action)
            if not actions:
                self._arrive(self._unseen.pop(0))
        self._settling = False

    def _perform(self, action):
        if not isinstance(action, Open | Wake):
            self.actions.append(action)
            return
        channel = action.channel
        if isinstance(action, Open):
            self.channels.append(channel)
        if self.down and isinstance(action, Open):
            channel.connection_lost("the connection was refused", now=self.now)
        elif channel.aborted:
            channel.connection_lost("closed", now=self.now)
        elif isinstance(channel, Fetch):
            asked = channel.address
            headers = {name.lower(): value for name, value in asked.headers.items()}
            self._unseen.append(Exchange(self, channel, asked.method, asked.url.target, headers, asked.body))
        elif data := b"".join(iter(lambda: channel.data_to_send(now=self.now), b"")):
            reader = h11.Connection(h11.SERVER)
            reader.receive_data(data)
            head, body = reader.next_event(), getattr(reader.next_event(), "data", b"")
            headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
            verb, target = head.method.decode(), head.target.decode()
            self._unseen.append(Exchange(self, channel, verb, target, headers, bytes(body)))

    def _arrive(self, exchange):
        self.log.append(exchange)
        if self.down:
            exchange.cut()
        elif exchange.method in self.held:
            self._waiting.append(exchange)
        else:
            self.serve(exchange)

    def serve(self, exchange):
        {OLD: self._serve_old, NEW: self._serve_new, LEGACY: self._serve_legacy}[self.era](exchange)

    def _result(self, exchange):
        return {
            "initialize": {"protocolVersion": self.era, "capabilities": CAPABILITIES},
            "server/discover": {"supportedVersions": [NEW], "capabilities": CAPABILITIES},
            "tools/list": {"tools": self.tools},
            "tools/call": DONE,
        }.get(exchange.method, {})

    def _serve_old(self, exchange):
        given = exchange.headers.get("mcp-session-id")
        if exchange.method == "initialize":
            self.sessions += 1
            self.session_id = f"s{self.sessions}"
            exchange.answer(self._result(exchange), **{"mcp-session-id": self.session_id})
        elif given is None:
            exchange.respond(400, error(-32000, "Bad Request: no session"))
        elif given != self.session_id:
            exchange.respond(404)
        elif exchange.verb == "GET":
            self.stream = exchange.head()
        elif exchange.id is None or exchange.method == "answer":
            exchange.respond(202)
        else:
            exchange.answer(self._result(exchange))

    def _serve_new(self, exchange):
        if exchange.verb != "POST":
            exchange.respond(405)
        elif exchange.headers.get("mcp-protocol-version") != NEW:
            exchange.respond(400, error(-32022, id=exchange.id, data={"supported": [NEW]}))
        elif exchange.method == "subscriptions/listen":
            granted = exchange.params["notifications"]
            self.stream = exchange.head().event(notice("subscriptions/acknowledged", notifications=granted))
        else:
            exchange.answer(self._result(exchange))

    def _serve_legacy(self, exchange):
        if exchange.verb == "GET":
            self.sessions += 1
            self.session_id = f"s{self.sessions}"
            self.stream = exchange.head()
            exchange.data(f"event: endpoint\ndata: /messages?s={self.session_id}\n\n".encode())
        elif "?s=" not in exchange.target:
            exchange.respond(405)
        elif not exchange.target.endswith(f"={self.session_id}"):
            exchange.respond(404)
        else:
            exchange.respond(202)
            if exchange.id is not None:
                self.stream.event(exchange.response(self._result(exchange)))
