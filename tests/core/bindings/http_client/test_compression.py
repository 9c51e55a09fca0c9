"""Responses that are compressed although we did not ask."""

import gzip
import json
import zlib

import pytest

from mcp_core import BadResponse, HttpError, Progressed

from .site import ERAS, JSON, NEW, SSE, notice

CODINGS = [("gzip", 31), ("X-Gzip", 31), ("deflate", 15), ("deflate", -15), ("identity, gzip", 31)]
TEXT = {"content": [{"type": "text", "text": "é" * 200_000}]}


def marked(headers, coding="gzip"):
    return {**headers, "content-encoding": coding}


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
@pytest.mark.parametrize(("coding", "bits"), CODINGS)
def test_a_body_is_decoded_wherever_it_is_split(pooled, coding, bits, size):
    call, exchange = pooled(NEW).start_call()
    data = zlib.compress(json.dumps(exchange.response(TEXT)).encode(), wbits=bits)
    exchange.head(200, marked(JSON, coding))
    for at in range(0, len(data), size):
        exchange.data(data[at : at + size])
    exchange.end()
    assert call.outcome["content"] == TEXT["content"]


@pytest.mark.parametrize("members", [False, True])
@pytest.mark.parametrize("era", ERAS)
def test_a_stream_gives_each_event_as_it_comes_and_may_pass_the_limit_in_all(pooled, era, members):
    def send(message):
        data = f"data: {json.dumps(message)}\n\n".encode()
        exchange.data(
            gzip.compress(data) if members else packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH)
        )

    site, packer = pooled(era, limits={"message_bytes": 10_000}), zlib.compressobj(wbits=31)
    call, exchange = site.start_call()
    exchange.head(200, marked(SSE))
    for step in range(1, 20):
        send(notice("progress", progressToken=call.id, progress=step, message="a" * 9000))
        assert len(site.seen(Progressed)) == step
    send(exchange.response())
    assert call.outcome["content"] == []


@pytest.mark.parametrize(
    ("headers", "start", "filler"),
    [(JSON, b'{"', b"a"), (SSE, b"data: ", b"a"), (SSE, b"", b"\n"), (SSE, b"", b":\r")],
)
def test_what_expands_past_the_limit_is_refused_before_the_rest_is_decoded(pooled, headers, start, filler):
    call, exchange = pooled(NEW, limits={"message_bytes": 100_000}).start_call()
    exchange.head(200, marked(headers)).data(gzip.compress(start + filler * 5_000_000) + b"never reached")
    assert isinstance(call.outcome, BadResponse) and "message_bytes" in str(call.outcome)
    assert not exchange.open


@pytest.mark.parametrize("headers", [JSON, SSE])
@pytest.mark.parametrize("coding", ["gzip", "br", "zstd", "gzip, gzip"])
def test_what_cannot_be_decoded_fails_the_call_with_the_coding_and_no_binary(pooled, headers, coding):
    call, exchange = pooled(NEW).start_call()
    exchange.head(200, marked(headers, coding)).data(b"\x01\x02\x03\x04")
    assert isinstance(call.outcome, BadResponse) and coding in str(call.outcome)
    assert "\\x" not in str(call.outcome)


@pytest.mark.parametrize(("coding", "text"), [("gzip", "HTTP 500: out of order"), ("br", "HTTP 500")])
def test_a_refusal_keeps_its_status_and_is_decoded_where_it_can_be(pooled, coding, text):
    call, exchange = pooled(NEW).start_call()
    exchange.respond(500, gzip.compress(b"out of order"), marked(JSON, coding))
    assert isinstance(call.outcome, HttpError) and str(call.outcome) == text


def test_a_word_that_is_no_compression_is_ignored(connect):
    call, exchange = connect(NEW).start_call()
    exchange.answer(**{"content-encoding": "utf-8"})
    assert call.outcome["content"] == []


@pytest.mark.parametrize("connect", ["fetch"], indirect=True)
def test_a_body_that_the_drivers_library_has_decoded_is_not_decoded_again(connect):
    call, exchange = connect(NEW).start_call()
    exchange.answer(**{"content-encoding": "gzip"})
    assert call.outcome["content"] == []
