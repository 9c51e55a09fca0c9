"""An HTTP server in virtual time, and two ways to visit it: as an exchange, and with raw bytes."""

import json
import types

import h11

from mcp_core.actions import Wake
from mcp_core.bindings.http_server.parsing import RequestReader
from mcp_core.http import HttpConnection, HttpServer, HttpSettings
from mcp_core.wire.sse import EventReader
from tests.core.server.transcript import CAPABLE, KEY, NEW, OLD, World, methods, tool

CHANGED = "notifications/tools/list_changed"
USUAL = {
    "host": "localhost",
    "content-type": "application/json",
    "accept": "application/json, text/event-stream",
}


def rpc(method, id=1, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params, **({} if id is None else {"id": id})}


def hello(revision=OLD):
    client = {"name": "c", "version": "1"}
    return rpc("initialize", protocolVersion=revision, capabilities=CAPABLE, clientInfo=client)


def stateless(method, meta=None, **params):
    """A request of 2026-07-28, and its headers."""
    meta = {KEY + "protocolVersion": NEW, KEY + "clientCapabilities": CAPABLE, **(meta or {})}
    headers = {"mcp_protocol_version": NEW, "mcp_method": method, "mcp_name": params.get("name")}
    return rpc(method, **params, _meta=meta), headers


def pairs(headers):
    """The usual headers and these. None removes one, and a list repeats it."""
    merged = {**USUAL, **{name.replace("_", "-"): value for name, value in headers.items()}}
    listed = {name: value if type(value) is list else [value] for name, value in merged.items()}
    return [(name, value) for name, values in listed.items() for value in values if value is not None]


def encoded(body):
    return body if type(body) is bytes else json.dumps(body).encode()


def raw(body=b"", line="POST /mcp HTTP/1.1", **headers):
    body = encoded(body)
    fields = "".join(
        f"{name}: {value}\r\n" for name, value in pairs({"content_length": len(body), **headers})
    )
    return f"{line}\r\n{fields}\r\n".encode("latin-1") + body


class Site(World):
    reader = RequestReader

    def __init__(self, settings=None, revisions=None, **limits):
        super().__init__(limits=limits, revisions=revisions)
        self.http = HttpServer(self.hub, HttpSettings(**settings or {}))
        self.visits = []

    def open(self, method="POST", target="/mcp", mount="", principal=None, **headers):
        exchange = self.http.open(
            method, target, pairs(headers), now=self.now, mount=mount, principal=principal
        )
        return Visit(self, exchange)

    def ask(self, method, body=b"", **options):
        visit = self.open(method, **options)
        visit.send(encoded(body))
        visit.channel.receive_eof(now=self.now)
        self.settle()
        return visit

    def post(self, body, **options):
        return self.ask("POST", body, **options)

    def modern(self, method, headers=None, **params):
        message, derived = stateless(method, **params)
        return self.post(message, **{**derived, **(headers or {})})

    def connect(self, data=b""):
        socket = Socket(self, HttpConnection(self.http, self.reader))
        socket.channel.connection_made(now=self.now)
        return socket.send(data)

    def change(self, name="new"):
        self.put(tool(name))
        self.wait(0.1)

    def respond(self, call, outcome):
        call.session.respond(call, outcome, now=self.now)
        self.settle()

    def progress(self, call, value):
        call.session.progress(call, value, now=self.now)

    def notify(self, call, size):
        call.session.notify(call, "x/note", {"pad": "x" * size}, now=self.now)

    def assert_empty(self):
        """After everybody has left and the hub has closed."""
        for visit in self.visits:
            visit.leave()
        self.hub.close(now=self.now)
        http = self.http
        assert (http.sessions, http.connections, http.uploading, self.hub.sessions) == ({}, {}, 0, {})
        assert self.hub.deadline() is None
        assert not any(budget.used for budget in vars(self.hub.budgets).values())


class Peer:
    """It drives a channel as an adapter would, and so reads only once it has been woken."""

    def __init__(self, site, channel):
        self.site, self.channel, self.data, self.closed = site, channel, b"", False
        site.visits.append(self)

    def send(self, data):
        self.channel.receive_data(data, now=self.site.now)
        self.site.settle()
        return self

    def take(self):
        data = self.channel.data_to_send(now=self.site.now)
        self.data += data
        return data

    def pull(self):
        self.site.settle()
        start, actions = len(self.data), self.site.actions
        if not self.closed and Wake(self.channel) in actions:
            actions[:] = [action for action in actions if action != Wake(self.channel)]
            while not self.channel.aborted and self.take():
                pass
            if self.channel.finished:
                self.leave()
        self.site.settle()
        return self.data[start:]

    def leave(self):
        if not self.closed:
            self.closed = True
            self.channel.connection_lost("gone", now=self.site.now)
            self.site.settle()


class Visit(Peer):
    def __init__(self, site, exchange):
        super().__init__(site, exchange)
        self.headers, self.events = exchange.response_headers, EventReader(2**30)

    @property
    def status(self):
        return self.channel.status

    def messages(self):
        """Those that have come since the last look."""
        data = self.pull()
        if self.channel.streaming:
            return [json.loads(event.data) for event in self.events.feed(data)]
        return [json.loads(data)] if data else []

    def methods(self):
        return methods(self.messages())

    def error(self):
        [message] = self.messages()
        return message["error"]


class Socket(Peer):
    def responses(self):
        """All so far, as h11 reads them. The last may be unfinished."""
        self.pull()
        rest, found = self.data, []
        while rest:
            client = h11.Connection(h11.CLIENT)
            client.send(h11.Request(method="GET", target="/", headers=[("host", "h")]))
            client.send(h11.EndOfMessage())
            client.receive_data(rest)
            while (event := client.next_event()) is not h11.NEED_DATA and type(event) is not h11.EndOfMessage:
                if type(event) is h11.Data:
                    found[-1].body += event.data
                else:
                    headers = {name.decode(): value.decode() for name, value in event.headers}
                    found.append(types.SimpleNamespace(status=event.status_code, headers=headers, body=b""))
            rest = client.trailing_data[0]
        return found

    def statuses(self):
        return [response.status for response in self.responses()]


class Session:
    def __init__(self, site=None, revision=OLD, **limits):
        self.site = site or Site(**limits)
        first = self.site.post(hello(revision))
        assert first.messages()[0]["result"]["protocolVersion"] == revision
        self.id = first.headers["mcp-session-id"]

    def ask(self, method, body=b"", **headers):
        return self.site.ask(method, body, mcp_session_id=self.id, **headers)

    def post(self, body, **headers):
        return self.ask("POST", body, **headers)

    def get(self, after=None):
        return self.ask("GET", last_event_id=after and after.events.last_id)

    def call(self, id=1, **headers):
        """The visit, and the call that it invoked."""
        count = len(self.site.invoked)
        visit = self.post(rpc("tools/call", id, name="t", _meta={"progressToken": "p"}), **headers)
        [call] = self.site.invoked[count:]
        return visit, call
