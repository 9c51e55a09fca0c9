import pytest

from mcp_core.errors import Misuse, ProtocolError
from mcp_core.protocol.routing_headers import derive, mirrors, verify

MARK = {"type": ["string", "integer", "boolean", "null"], "x-mcp-header": "V"}
MARKED = mirrors({"properties": {"a": {"properties": {"v": MARK}}}, "default": MARK})
BASE = {"mcp-method": "tools/call", "mcp-name": "t"}


def params(value):
    return {"name": "t", "arguments": {"a": {"v": value}}}


@pytest.mark.parametrize(
    ("value", "header"),
    [
        ("a b", "a b"),
        (True, "true"),
        (-4.0, "-4"),
        (None, None),
        ("é", "=?base64?w6k=?="),
        (" a", "=?base64?IGE=?="),
        ("a\n", "=?base64?YQo=?="),
        ("=?base64??=", "=?base64?PT9iYXNlNjQ/Pz0=?="),
    ],
)
def test_a_value_is_mirrored_in_a_header_that_verifies(value, header):
    headers = {name.lower(): sent for name, sent in derive("tools/call", params(value), MARKED)}
    assert headers == (BASE if header is None else {**BASE, "mcp-param-v": header})
    verify(headers, "tools/call", params(value), MARKED)


@pytest.mark.parametrize(
    ("value", "header"),
    [("a", None), ("a", "b"), (None, "a"), (1, "true"), ("é", "é"), ("\x7f", "\x7f"), ("a", "=?base64?*?=")],
)
def test_a_header_that_disagrees_with_the_body_is_a_mismatch(value, header):
    with pytest.raises(ProtocolError, match="Mcp-Param-V") as raised:
        verify({**BASE, "mcp-param-v": header}, "tools/call", params(value), MARKED)
    assert raised.value.code == -32020


@pytest.mark.parametrize(
    "properties",
    [
        {"a": {**MARK, "x-mcp-header": "a b"}},
        {"a": {**MARK, "type": "number"}},
        {"a": MARK, "b": {**MARK, "x-mcp-header": "v"}},
        {"a": {"items": MARK}},
        {"a": {"anyOf": [{"properties": {"b": MARK}}]}},
    ],
)
def test_a_mark_that_breaks_the_rules_is_refused(properties):
    with pytest.raises(Misuse, match="x-mcp-header"):
        mirrors({"properties": properties})
