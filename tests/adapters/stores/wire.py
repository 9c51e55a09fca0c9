"""A client that says which replica gets each request."""

import http.client
import itertools
import json
from urllib.parse import urlsplit

HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"
ERAS = [HANDSHAKE, STATELESS]
CAPABILITIES = {"elicitation": {"form": {}}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
INFO = {"name": "wire", "version": "1"}
META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientCapabilities": CAPABILITIES,
    "io.modelcontextprotocol/clientInfo": INFO,
}
TOOLS_CHANGED = "notifications/tools/list_changed"


class Response:
    """Iterating gives its messages as they come."""

    def __init__(self, url, method, headers, message=None):
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=15)
        try:
            self._connection.request(method, "/mcp", message and json.dumps(message).encode(), headers)
            self._response = self._connection.getresponse()
        except BaseException:
            self._connection.close()
            raise
        self.status, self.headers, self.last_id = self._response.status, self._response.headers, None
        self._messages = self._read()

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._messages)

    def close(self):
        self._response.close()
        self._connection.close()

    def last(self):
        return list(self)[-1]

    def _read(self):
        try:
            if self.headers.get_content_type() != "text/event-stream":
                yield from [json.loads(body)] if (body := self._response.read()) else []
                return
            for line in self._response:
                if line.startswith(b"id:"):
                    self.last_id = line[3:].strip().decode()
                elif line.startswith(b"data:") and line[5:].strip():
                    yield json.loads(line[5:])
        finally:
            self.close()


class Visitor:
    def __init__(self, revision=HANDSHAKE):
        self.revision = revision
        self.headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        self.headers["MCP-Protocol-Version"] = revision
        self.last_request = None
        self._ids = itertools.count(1)

    def greet(self, url):
        if self.revision == HANDSHAKE:
            offer = {"protocolVersion": HANDSHAKE, "capabilities": CAPABILITIES, "clientInfo": INFO}
            response = self.request(url, "initialize", **offer)
            assert "result" in (reply := response.last()), reply
            self.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        return self

    def send(self, url, **message):
        response = Response(url, "POST", self.headers, {"jsonrpc": "2.0", **message})
        assert (list(response), response.status) == ([], 202)

    def request(self, url, method, **params):
        headers, self.last_request = dict(self.headers), next(self._ids)
        if self.revision == STATELESS:
            params["_meta"] = {**META, **params.get("_meta", {})}
            headers["Mcp-Method"] = method
            if name := params.get("name") or params.get("taskId"):
                headers["Mcp-Name"] = name
        message = {"jsonrpc": "2.0", "id": self.last_request, "method": method, "params": params}
        return Response(url, "POST", headers, message)

    def ask(self, url, method, **params):
        reply = self.request(url, method, **params).last()
        assert "result" in reply, reply
        return reply["result"]

    def call(self, url, tool, **arguments):
        return text(self.ask(url, "tools/call", name=tool, arguments=arguments))

    def listen(self, url, uri):
        """A stream of changes to the tools, and to this resource."""
        if self.revision == HANDSHAKE:
            self.ask(url, "resources/subscribe", uri=uri)
            return Response(url, "GET", self.headers)
        wanted = {"toolsListChanged": True, "resourceSubscriptions": [uri]}
        stream = self.request(url, "subscriptions/listen", notifications=wanted)
        assert next(stream)["method"] == "notifications/subscriptions/acknowledged"
        return stream

    def request_task(self, url, tool, **arguments):
        as_task = {"task": {}} if self.revision == HANDSHAKE else {}
        return self.request(url, "tools/call", name=tool, arguments=arguments, **as_task)

    def start(self, url, tool, **arguments):
        return task_id(self.request_task(url, tool, **arguments).last())

    def task_in(self, url, task, status):
        """The task, if it has this status."""
        found = self.ask(url, "tasks/get", taskId=task)
        return found if found["status"] == status else None

    def task_text(self, url, task):
        if self.revision == HANDSHAKE:
            return text(self.ask(url, "tasks/result", taskId=task))
        return text(self.ask(url, "tasks/get", taskId=task)["result"])


def text(result):
    return result["content"][0]["text"]


def task_id(reply):
    assert "result" in reply, reply
    return reply["result"].get("task", reply["result"])["taskId"]
