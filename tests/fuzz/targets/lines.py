"""Line framing, and both sessions behind it. Splits make no difference, and no wrong id is ever saved."""

import json

from mcp_core import ClientSession, Limits, PipeClient, PipeServer
from mcp_core.wire.frames import Oversize, read
from mcp_core.wire.lines import LineFramer
from tests.core.bindings.http_server.site import hello, rpc, stateless
from tests.core.server.transcript import CONFIRM, NEW, OLD, World, text
from tests.fuzz.inputs import as_json, chances, pieces

LIMIT = 600
WORDS = [b"\r\n", b"\n", b'"id":', b',"id":7}', b'"method":', b'"result":', b'\\"', b"\xef\xbb\xbf"]


def seeds():
    call = {"name": "t", "arguments": {"id": 5}}
    cancel = rpc("notifications/cancelled", None, requestId=2)
    listen = stateless("subscriptions/listen", notifications={"toolsListChanged": True})[0]
    live = {"capabilities": {"tools": {}}}
    tools = {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]}
    for messages in (
        [hello(), rpc("tools/call", 2, **call), rpc("tools/list", "x"), cancel],
        [hello("2025-03-26"), [rpc("ping", 2), rpc("logging/setLevel", 3, level="info")]],
        [stateless("tools/call", **call)[0], {**listen, "id": 2}, cancel],
        [_reply(1, supportedVersions=[NEW], **live), _reply(2, **tools), _reply(3, **text())],
        [
            {"jsonrpc": "2.0", "error": {"code": -32601, "message": "no"}, "id": 1},
            _reply(2, protocolVersion=OLD, **live),
            {"jsonrpc": "2.0", "id": 1, **CONFIRM},
            _reply(3, **tools),
        ],
    ):
        yield b"".join(as_json(message) + b"\n" for message in messages)


def check(data):
    limit, lines = chances(data).choice([1, 12, 40]), data.split(b"\n")
    framer = LineFramer(limit)
    frames = [frame for piece in pieces(data) for frame in framer.feed(piece)] + [framer.finish()]
    assert frames == [line if len(line) <= limit else Oversize(line[:limit], line[-limit:]) for line in lines]
    for line, frame in list(zip(lines, frames, strict=True))[:20]:
        if isinstance(frame, Oversize):
            _check_saved_id(line, read(frame, Limits()).id)
    if len(lines) < 100:
        side = _client if b'"result"' in data else _server
        written = side([data])
        assert side(pieces(data)) == written
        for line in written.splitlines():
            value = json.loads(line)
            assert all(each["jsonrpc"] == "2.0" for each in (value if type(value) is list else [value]))


def _check_saved_id(line, saved):
    try:
        pairs = json.loads(line.decode("utf-8-sig"), object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return
    assert saved is None or ascii(saved) in [ascii(value) for key, value in pairs if key == "id"]


def _server(parts):
    world = World(limits={"message_bytes": LIMIT})
    pipe = PipeServer(world.hub)
    for part in parts:
        pipe.receive_data(part, now=0)
    pipe.receive_eof(now=0)
    world.settle()
    for call in world.invoked:
        pipe.session.respond(call, text(), now=0)
    written = _output(pipe, 0)
    world.wait(30)
    assert pipe.finished
    pipe.connection_lost("it ended", now=30)
    world.hub.close(now=30)
    assert world.hub.deadline() is None
    return written


def _client(parts):
    binding = PipeClient()
    limits, able = Limits(message_bytes=LIMIT), {"elicitation": {}}
    session = ClientSession({"name": "c"}, seed=b"seed", link=binding, limits=limits, capabilities=able)
    binding.start(session, now=0)
    channel = binding.channel
    channel.connection_made(now=0)
    calls = [session.read_list("tools", now=0), session.call_tool("t", {}, now=0)]
    for part in parts:
        channel.receive_data(part, now=0)
    written = _output(channel, 0)
    session.handle_timeout(now=100)
    session.close(now=100)
    channel.connection_lost("it ended", now=100)
    assert all(call.outcome is not None for call in calls) and session.deadline() is None
    return written


def _output(channel, now):
    return b"".join(iter(lambda: channel.data_to_send(now=now), b""))


def _reply(id, **result):
    return {"jsonrpc": "2.0", "result": result, "id": id}
