"""Server-sent events. However the bytes are split, the reader agrees with the HTML standard's algorithm."""

import re

from mcp_core.wire.frames import Oversize
from mcp_core.wire.sse import HEARTBEAT, Event, EventReader, write_event, write_marker
from tests.fuzz.inputs import chances, pieces

ROOMY = 1 << 20
WORDS = [b"data: ", b"data", b"event:", b"id:", b"retry:", b"\r\n", b"\r", b"\n\n", b"\xef\xbb\xbf", b"\0"]


def seeds():
    yield (
        write_marker("1-0", 0.5) + HEARTBEAT + write_event(b'{"id":1}', "1-1") + write_event(b"/m", name="e")
    )
    yield b"\xef\xbb\xbfdata:one\r\ndata\r\ndata:  " + b"long" * 12 + b"\r\nid\r\n\r\ndata: two\r\rdata: cut"


def check(data):
    events, last_id, retry = _by_the_standard(data)
    expected = [event for event in events if event.data.strip()], last_id, retry
    assert _read([data], ROOMY) == _read(pieces(data), ROOMY) == expected

    limit = chances(data).choice([1, 8, 30])
    tight = _read([data], limit)
    assert _read(pieces(data), limit) == tight
    fitting = [event.data if len(event.data) <= limit else None for event in events]
    assert [None if isinstance(event.data, Oversize) else event.data for event in tight[0]] == [
        each for each in fitting if each is None or each.strip()
    ]

    if (line := re.split(rb"[\r\n]", data)[0]).strip():
        assert _read([write_event(line, "7")], ROOMY) == ([Event("message", line)], "7", None)


def _read(parts, limit):
    reader = EventReader(limit)
    return [event for part in parts for event in reader.feed(part)], reader.last_id, reader.retry


def _by_the_standard(stream):
    """Section 9.2.6, with our bounds on a name, an id and a delay."""
    events, data, name, id, last_id, retry = [], [], b"", b"", b"", None
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        field, value = re.fullmatch(rb"([^:]*)(?:: ?)?(.*)", line, re.S).groups()
        if not line:
            if data:
                events.append(Event(name[:100].decode("utf-8", "replace") or "message", b"\n".join(data)))
            data, name, last_id = [], b"", id
        elif field == b"data":
            data.append(value)
        elif field == b"event":
            name = value
        elif field == b"id" and re.fullmatch(rb"[^\0]{0,1024}", value):
            id = value
        elif field == b"retry" and re.fullmatch(rb"[0-9]{1,11}", value):
            retry = int(value) / 1000
    return events, last_id.decode("latin-1") or None, retry
