"""Examines a scripted server on a virtual clock, over a pipe or over HTTP."""

import json

from mcp_core import Closed, Open, PipeClient
from mcp_core.actions import Reported
from mcp_core.bindings.http_client.pool import Pool
from mcp_core.doctor import Examination
from mcp_core.http import HttpClient
from mcp_core.machine.agenda import Agenda

from .scripted_server import line

ORIGIN = "http://127.0.0.1:1"
JSON, SSE = {"content-type": "application/json"}, {"content-type": "text/event-stream"}


class Pipe:
    def __init__(self, scripted):
        self.scripted = scripted

    def bind(self, limits):
        return PipeClient()

    def take(self, channel, data, now):
        self.channel = channel
        for request in map(json.loads, data.splitlines()):
            if self.scripted.has(f"die {request.get('method')}"):
                channel.connection_lost("it exited with status 3", now=now)
                return
            self.push(self.scripted.answer(request), now)

    def push(self, messages, now):
        self.channel.receive_data("".join(f"{line(each)}\n" for each in messages).encode(), now=now)


class Web:
    """Streamable HTTP, with the faults of that transport."""

    def __init__(self, scripted, url=f"{ORIGIN}/mcp", headers=None):
        self.scripted, self.url, self.headers = scripted, url, headers
        self.requests, self.sessions, self.stream = [], set(), None

    def bind(self, limits):
        return HttpClient(self.url, self.headers, transport=Pool(Agenda(), limits))

    def take(self, channel, data, now):
        head, _, body = data.decode().partition("\r\n\r\n")
        first, *lines = head.split("\r\n")
        verb, path, _ = first.split()
        headers = {name.lower(): value for name, value in (each.split(": ", 1) for each in lines)}
        self.requests.append((verb, path, headers))
        status, fields, body = self.respond(verb, path, headers, json.loads(body or "{}"))
        if fields is SSE and self.scripted.has("buffered"):
            return
        fields = fields if fields is SSE else {**fields, "content-length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        channel.receive_data(f"HTTP/1.1 {status} -\r\n{head}\r\n{body}".encode(), now=now)
        if fields is SSE:
            self.stream = channel
            if self.scripted.has("brief"):
                channel.receive_eof(now=now)

    def push(self, messages, now):
        self.stream.receive_data(events(messages).encode(), now=now)

    def respond(self, verb, path, headers, message):
        has, session = self.scripted.has, headers.get("mcp-session-id")
        if "well-known" in path:
            return self.metadata(path)
        guarded = has("protected") and not (has("open-sse") and path == "/sse")
        if guarded and ("authorization" not in headers or has("echo")):
            challenge = f'Bearer resource_metadata="{ORIGIN}/.well-known/oauth-protected-resource/mcp"'
            challenge = "Bearer" if has("no-metadata") or has("intranet") else challenge
            echo = f"{'.' * 480}{headers.get('authorization')}"  # So placed that an excerpt cuts it.
            return 401, {} if has("unchallenging") else {"www-authenticate": challenge}, echo
        if "origin" in headers and not has("any-origin"):
            return 500 if has("origin-500") else 403, {}, ""
        if headers.get("mcp-protocol-version", "2").startswith("1") and not has("any-version"):
            return 400, {}, ""
        if has("legacy"):
            return (200, SSE, "") if verb == "GET" else (405, {}, "")
        if has("gated") and message.get("method") == "server/discover":
            return 401, {}, ""
        fields = {"content-type": "text/plain"} if has("plain") else {**JSON}
        if has("late-id") and message.get("method") == "initialize":
            pass
        elif message.get("method") == ("notifications/initialized" if has("late-id") else "initialize"):
            fields["mcp-session-id"] = f"visit{' ' * has('spaced-id')}number{len(self.requests):04}"
            self.sessions.add(fields["mcp-session-id"])
        elif not self.scripted.modern and session is None and not has("sessionless"):
            return 400, {}, ""
        elif session is not None and session not in self.sessions:
            return 400 if has("not-404") else 404, {}, f"no session {session}"
        if verb == "DELETE" and has("no-delete"):
            return 405, {}, ""
        if verb == "DELETE":
            self.sessions -= set() if has("undying") else {session}
            return 200, {}, ""
        if verb == "GET":
            return (
                (405, {}, "") if has("no-get") else (200, {}, "<html>") if has("html-get") else (200, SSE, "")
            )
        if message.get("method") == "notifications/initialized" and has("no-notices"):
            return 422, {}, ""
        answers = self.scripted.answer(message)
        if message["method"] == "subscriptions/listen" and "method" in answers[0]:
            return 200, SSE, events(answers)
        return (200, fields, line(answers[-1])) if answers else (202, fields, "")

    def metadata(self, path):
        has = self.scripted.has
        if has("no-metadata"):
            return 404, {}, ""
        if has("intranet"):
            return (
                200,
                JSON,
                json.dumps({"resource": self.url, "authorization_servers": ["https://127.0.0.1"]}),
            )
        resource = "http://127.0.0.1:2/mcp" if has("wrong-resource") else self.url
        document = {"resource": resource, "authorization_servers": [ORIGIN + "/" * has("issuer-slash")]}
        if "protected-resource" not in path:
            document = {
                "issuer": ORIGIN,
                "token_endpoint": f"{ORIGIN}/t",
                "authorization_endpoint": f"{ORIGIN}/a",
            }
            document |= {} if has("no-pkce") else {"code_challenge_methods_supported": ["S256"]}
        return 200, JSON, json.dumps(document)


def events(messages):
    return "".join(f"data: {line(each)}\n\n" for each in messages)


def examine(server, *, changes=False, **options):
    """The report, with the virtual seconds that it took. With `changes`, the user acts when told to."""
    examination, now = Examination(timeout=10, **options), 0.0
    while examination.pending:
        visit = examination.visit(server.bind(examination.limits), seed=b"doctor" * 6, now=now)
        channels, closed = [], False
        while True:
            actions = visit.drain()
            for action in actions:
                closed |= isinstance(action, Closed)
                if isinstance(action, Open):
                    channels.append(action.channel)
                    action.channel.connection_made(now=now)
                elif isinstance(action, Reported) and changes:
                    server.push(server.scripted.change(), now)
            written = [(each, each.data_to_send(now=now)) for each in channels if not each.aborted]
            for channel, data in written:
                if data:
                    server.take(channel, data, now)
            if not actions and not any(data for _, data in written):
                if closed:
                    break
                now = max(now, visit.deadline())
                visit.handle_timeout(now=now)
        visit.check()
    return {**examination.report.to_json(), "seconds": now}


def found(report):
    return {finding["id"]: finding["severity"] for finding in report["findings"]}


def statuses(report):
    return {row["check"]: row["status"] for row in report["checks"]}


def evidence(report):
    cases = [case for finding in report["findings"] for case in finding["cases"]]
    return " ".join(f"{case['detail']} {case['evidence']}" for case in cases)
