"""A server of the handshake era on the standard library, with the habits that it is told to have."""

import contextlib
import http.server
import json
import threading
import time
import zlib
from email.utils import formatdate

REVISION = "2025-11-25"
COOKIE = "node-b-9f2c71d4e8a05b36"
OUTPUTS = {
    "dangling $ref": {"properties": {"unused": {"$ref": "#/$defs/gone"}}},
    "format": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"text": {"format": "date-time"}},
    },
    "unicode pattern": {"properties": {"text": {"pattern": r"^\w+$"}}},
}


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        self.reply(405)

    do_DELETE = do_GET

    def do_POST(self):
        habits, message = self.server.habits, json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, cookie = message.get("method"), self.headers.get("cookie", "")
        self.server.log.append((method, cookie))
        if method == "server/discover":
            self.reply(next((int(habit[6:]) for habit in habits if habit.startswith("probe ")), 400))
        elif "cookie" in habits and method != "initialize" and f"node={COOKIE}" not in cookie:
            self.reply(404)
        elif "id" not in message:
            self.reply(202)
        elif "quotes" in habits and method in ("tools/call", "ping"):
            self.reply(500, f"no route for {cookie}".encode())
        elif "busy" in habits and method == "tools/call":
            self.reply(429, headers=[("retry-after", formatdate(time.time() + 300, usegmt=True))])
        else:
            self.answer(message, habits)

    def answer(self, message, habits):
        schema = OUTPUTS.get(habits[0]) if habits else None
        output = {"outputSchema": {"type": "object", **schema}} if schema else {}
        result = {
            "initialize": {
                "protocolVersion": REVISION,
                "capabilities": {} if "undeclared" in habits else {"tools": {}},
                "serverInfo": {"name": "quirky", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "greet", "inputSchema": {"type": "object"}, **output}]},
            "tools/call": {
                "content": [{"type": "text", "text": "hello"}],
                "structuredContent": {"text": "Zoë", "mean": float("nan") if "NaN" in habits else 1},
            },
        }.get(message["method"], {})
        id = "reply" if "own id" in habits else message["id"]
        body = json.dumps({"jsonrpc": "2.0", "id": id, "result": result}).encode()
        kind = "application/json-rpc" if "json-rpc" in habits else "application/json"
        if "stream" in habits:
            body, kind = b"event: message\ndata: %s\n\n" % body, "text/event-stream"
        headers = [("content-type", kind)]
        for coding, bits in (("gzip", 31), ("deflate", -15)):
            if coding in habits:
                body = zlib.compress(body, wbits=bits)
                headers.append(("content-encoding", coding))
        if "cookie" in habits and message["method"] == "initialize":
            headers.append(("set-cookie", "other=1; Expires=Wed, 01 Jan 2070 00:00:00 GMT; Partitioned"))
            headers.append(("set-cookie", f"node={COOKIE}; Path=/; HttpOnly; Priority=High"))
        self.reply(201 if "201" in habits else 200, body, headers)

    def reply(self, status, body=b"", headers=()):
        self.send_response_only(status)
        for name, value in (*headers, ("content-length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def quirky(*habits):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.habits, server.log, server.url = habits, [], f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
