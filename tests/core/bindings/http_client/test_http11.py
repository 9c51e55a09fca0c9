"""What is read or written without h11 is just what h11 would have made of it."""

import h11
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mcp_core import Limits, Misuse
from mcp_core.bindings.headers import from_bytes
from mcp_core.bindings.http_client.http11 import read_usual, reader_for, write_head

LIMITS = Limits(head_bytes=200)
USUAL = b"HTTP/1.1 200 OK\r\nContent-Type:  application/json \r\ncontent-length: 2\r\n\r\n{}"
LINES = ["HTTP/1.1 200 OK", "HTTP/1.1 202 ", "HTTP/1.0 200 OK", "HTTP/1.1 204 None", "HTTP/1.1 100 Go"]
NAMES = ["content-length", "Transfer-Encoding", "Connection", "a", "A", "a ", " a", ""]
VALUES = ["", "2", "3", "chunked", "close", "Keep-Alive", "keep-alive, close", " a\tb:\x85\xa0 ", "\0", "a\n"]


@st.composite
def responses(draw):
    fields = draw(st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(VALUES)), max_size=2))
    lines = [draw(st.sampled_from(LINES)), "Content-Length: 2", *map(":".join, fields), "", "{}"]
    data = "\r\n".join(lines).encode("latin-1")
    at = draw(st.integers(0, len(data)))
    return data[:at] + draw(st.binary(max_size=1)) + data[at + draw(st.integers(0, 1)) :]


@settings(max_examples=1000)
@given(responses())
@example(USUAL)
def test_a_usual_response_is_one_that_h11_reads_alike_and_keeps_the_connection_for(data):
    if (whole := read_usual(data, LIMITS)) is None:
        assert data != USUAL
        return
    reader = reader_for("POST", LIMITS)
    reader.receive_data(data)
    head, body, end = reader.next_event(), reader.next_event(), reader.next_event()
    assert (head.status_code, from_bytes(head.headers)) == (whole.status, list(whole.headers.items()))
    assert (body.data, end) == (whole.body, h11.EndOfMessage())
    assert reader.their_state is h11.DONE and reader.trailing_data == (b"", False)


@pytest.mark.parametrize("data", [USUAL[:-1], USUAL + b" ", USUAL.replace(b"OK", b"OK" * 100)])
def test_a_response_that_is_unfinished_or_followed_by_more_or_long_in_the_head_is_left_to_h11(data):
    assert read_usual(data, LIMITS) is None


def test_h11_reads_a_request_as_it_was_meant():
    headers = {"host": "a", "Mcp-Name": "é\t: x", "empty": ""}
    server = h11.Connection(h11.SERVER)
    server.receive_data(write_head("POST", "/mcp?a=%20", headers))
    request = server.next_event()
    assert (request.method, request.target) == (b"POST", b"/mcp?a=%20")
    assert dict(from_bytes(request.headers.raw_items())) == headers


@pytest.mark.parametrize(
    ("target", "name", "value"),
    [
        *(("/", "a", f"secret{bad}") for bad in ("\r\nb: c", "\r\n\r\n", "\r", "\n", "\0")),
        ("/", "a b", "secret"),
        ("/ HTTP/1.1\r\nb: secret", "a", ""),
    ],
)
def test_nothing_in_a_request_can_start_a_line_of_its_own(target, name, value):
    with pytest.raises(Misuse, match="HTTP does not allow") as refusal:
        write_head("GET", target, {"host": "a", name: value})
    assert "secret" not in str(refusal.value)
