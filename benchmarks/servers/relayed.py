"""backend.py with more to carry, for the gateway's benchmarks. Usage: relayed.py TOOLS [PORT]

It lists so many tools, and `read` answers with 100 kB of text behind its echo. With a port, it serves HTTP.
"""

import asyncio
import re
import sys

import backend
import orjson
import orjson_loop
import uvloop

_LINE = 'Line {:04} of a file that says "hello", as source code and logs do, and goes on to fill a hundred.\n'
PAGE = "".join(map(_LINE.format, range(1100)))[:100_000]
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_SCHEMA = {
    "type": "object",
    "properties": {"text": {"type": "string"}, "limit": {"type": ["integer", "null"], "default": None}},
    "required": ["text"],
}


def answer(request):
    if request["method"] == "tools/list":
        names = ["echo", "read", *(f"tool{number}" for number in range(2, int(sys.argv[1])))]
        tools = [
            {"name": name, "description": f"What {name} does.", "inputSchema": _SCHEMA} for name in names
        ]
        result = {"tools": tools}
    elif request["method"] == "tools/call" and request["params"]["name"] == "read":
        texts = request["params"]["arguments"]["text"], PAGE
        result = {"content": [{"type": "text", "text": text} for text in texts]}
    else:
        return backend.answer(request)
    return orjson.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}) + b"\n"


class Http(asyncio.Protocol):
    """Only as much of HTTP as a gateway's requests need."""

    def connection_made(self, transport):
        self._write, self._data = transport.write, b""

    def data_received(self, data):
        self._data += data
        head, ended, body = self._data.partition(b"\r\n\r\n")
        if not ended or ((length := _LENGTH.search(head)) and len(body) < int(length[1])):
            return
        self._data = b""
        if not body:
            status = b"405 Method Not Allowed"
        elif "id" in (request := orjson.loads(body)):
            status, body = b"200 OK", answer(request)
        else:
            status, body = b"202 Accepted", b""
        reply = b"HTTP/1.1 %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
        self._write(reply % (status, len(body), body))


async def serve(port):
    await (await asyncio.get_running_loop().create_server(Http, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[2]))) if sys.argv[2:] else orjson_loop.main(answer)
