"""Single headers and URLs, against the RFCs' grammars. No foreign host, origin or routing value passes.

The first line names what the rest is.
"""

import base64
import contextlib
import ipaddress
import re
import types
from urllib.parse import urlsplit

import attrs

from mcp_core import Misuse, ProtocolError
from mcp_core.bindings.headers import JSON, SSE, gather, parse_accept
from mcp_core.bindings.http_server.guard import check_head
from mcp_core.bindings.http_server.refusals import Refusal
from mcp_core.bindings.urls import Url
from mcp_core.http import HttpSettings
from mcp_core.protocol.routing_headers import derive, mirrors, verify
from mcp_core.wire.codec import DecodeError, decode
from tests.fuzz.inputs import as_json, fields, text

PUBLIC = "mcp.example"
SETTINGS = HttpSettings(public_url=f"https://{PUBLIC}/mcp")
TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]++"
QUOTED = r'"(?:[\t !#-\[\]-~\x80-\xff]|\\[\t -~\x80-\xff])*+"'
_PARAMETER = re.compile(rf"[ \t]*+;[ \t]*+({TOKEN})=({TOKEN}|{QUOTED})")
_RANGE = re.compile(rf"[ \t]*+({TOKEN}/{TOKEN})((?:{_PARAMETER.pattern})*+)[ \t]*+(?:,|\Z)")
_AUTHORITY = r"([a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,3}|\[[0-9a-f:]+\])(?::([1-9][0-9]{0,3}))?"
WORDS = [
    *b'application/json text/event-stream */* text/* ;q=0 ;q=0.001 ;a=" , localhost .localhost'.split(),
    *b"127.0.0.1 [::1] mcp.example :443 https:// @ \\ # %25 =?base64? ?= .0 1e200".split(),
    *b'"x-mcp-header": "properties": "items": "boolean" "null"'.split(),
    *(character.encode() for character in "ß。\uff1a\u00ad\u2100"),
]


def seeds():
    yield b"accept\napplication/json, text/event-stream"
    yield b'accept\ntext/*;a="b";q=0.5, application/json;q=0.0, */*'
    yield from (b"host\n" + host for host in (b"localhost:80", b"[::1]:8", b"MCP.example", b"a.example"))
    yield from (b"origin\n" + origin for origin in (b"https://mcp.example", b"http://127.0.0.1:8", b"null"))
    yield from (b"url\nhttps://u:p%40@b\xc3\xbccher.example:8/a b?c=d#e", b"url\nws://[fe80::1%25e]/")
    for value, sent in (("é", b"=?base64?w6k=?="), (7, b"7.0"), (True, b"true"), (" a", b"a")):
        yield b"\n".join([b"routing", as_json({"name": "t", "arguments": {"a": value}}), sent])
    inner = {"properties": {"b": {"type": ["integer", "null"], "x-mcp-header": "B"}}}
    yield b"marks\n" + as_json({"properties": {"a": inner, "c": {"type": "string", "x-mcp-header": "C"}}})


def check(data):
    kind, value = fields(data, 2)
    if kind in CHECKS:
        CHECKS[kind](value)


def _accept(value):
    header, weights, at = value.decode("latin-1"), {}, 0
    accept = parse_accept(header)
    assert accept.sse or not accept.wants_sse
    while found := _RANGE.match(header, at):
        given = [value for name, value in _PARAMETER.findall(found[2]) if name.lower() == "q"] or ["1"]
        if found[1].lower() in weights or not re.fullmatch(r"0(\.\d{0,3})?|1(\.0{0,3})?", " ".join(given)):
            return
        weights[found[1].lower()], at = float(given[0]), found.end()
    if header and at == len(header):
        for kind, accepted in ((JSON, accept.json), (SSE, accept.sse)):
            weight = weights.get(kind, weights.get(f"{kind.split('/')[0]}/*", weights.get("*/*", 0)))
            assert accepted == (weight > 0)


def _host(value):
    host = value.decode("latin-1")
    passes = _passes({"host": host})
    if found := re.fullmatch(_AUTHORITY, host.lower()):
        name = found[1].strip("[]")
        assert passes == (_is_local(name) or name == PUBLIC)
    elif passes:
        name = urlsplit(f"//{host}").hostname
        assert _is_local(name) or name == PUBLIC


def _origin(value):
    """Only a browser's word counts for anything, and a browser writes it in this one way."""
    origin = value.decode("latin-1")
    passes = _passes({"host": "localhost", "origin": origin})
    if found := re.fullmatch(f"https?://{_AUTHORITY}", origin):
        public = origin.removesuffix(":443") == f"https://{PUBLIC}"
        assert passes == (_is_local(found[1].strip("[]")) or public)


def _passes(headers):
    try:
        check_head(types.SimpleNamespace(headers=headers, method="POST", path="/mcp"), set(), SETTINGS)
    except Refusal as refusal:
        assert refusal.status in (400, 403, 421) and not re.search("[\0-\x1f]", refusal.message)
        return False
    return True


def _is_local(name):
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(name).is_loopback
    return name.split(".")[-1] == "localhost"


def _url(value):
    try:
        url = Url.parse(text(value))
    except Misuse:
        return
    assert re.fullmatch("[!-~]+", url.absolute)
    assert url.credentials is None or url.credentials.encode()
    assert Url.parse(url.absolute) == attrs.evolve(url, credentials=None)


def _routing(value):
    body, sent = fields(value, 2)
    params, marked, sent = _value(body), (("Mcp-Param-A", ("a",)),), sent.decode("latin-1")
    if type(params) is not dict or type(params.get("arguments")) is not dict:
        return
    for number in (params.get("name"), params["arguments"].get("a")):
        if type(number) in (int, float) and abs(number) >= 2**53:
            return  # The specification allows only JavaScript's safe integers here.
    derived = derive("tools/call", params, marked)
    assert all(re.fullmatch("[ -~]*", value) for _, value in derived)
    headers = gather(derived)[0]
    verify(headers, "tools/call", params, marked)
    try:
        verify({**headers, "mcp-param-a": sent}, "tools/call", params, marked)
    except ProtocolError:
        return
    if encoded := re.fullmatch(r"=\?base64\?(.*)\?=", sent):
        sent = base64.b64decode(encoded[1]).decode("utf-8", "surrogatepass")
    argument = params["arguments"]["a"]
    if type(argument) in (str, bool):
        assert sent == (argument if type(argument) is str else as_json(argument).decode())
    else:
        whole, _, fraction = sent.partition(".")
        assert int(whole) == argument and not fraction.strip("0")


def _marks(value):
    schema = _value(value)
    try:
        marked = mirrors(schema)
    except Misuse:
        return
    assert len({name.lower() for name, _ in marked}) == len(marked)
    for name, path in marked:
        node = schema
        for key in path:
            node = node["properties"][key]
        assert re.fullmatch(TOKEN, name) and name == f"Mcp-Param-{node['x-mcp-header']}"


def _value(data):
    with contextlib.suppress(DecodeError):
        return decode(data, 200)


CHECKS = {
    b"accept": _accept,
    b"host": _host,
    b"origin": _origin,
    b"url": _url,
    b"routing": _routing,
    b"marks": _marks,
}
