"""URI templates. A value never leaves its place, and matching and expansion undo each other.

The lines are a template and a URI, or else an empty line and a value to try in our own templates.
"""

import ntpath
import posixpath
import re
from urllib.parse import quote, unquote

from mcp_core.protocol.uri_template import MAX_URI_LENGTH, UriTemplate
from tests.core.protocol.expansion import expand
from tests.fuzz.inputs import fields, text

SEGMENTS = [UriTemplate(each) for each in ("x://r/{a}/e", "x://r{/a}", "x://r{;a}")]
PATHS = [UriTemplate(each) for each in ("x://r/{+a}", "x://r/{#a}", "x://r{/a*}")]
QUERY = UriTemplate("x://r{?b,a}")
WORDS = (
    b"{a} {+b} {#c} {.d} {/e*} {;f} {?g,h} {&i} {j:2} , .. %2e %2F %5C %00 %25 %C3%A9 %ff C: \\ &g=".split()
)


def seeds():
    yield b"x://{a}/in{/b*}{?c,d}\nx://1/in/2/%C3%A9?d=3&c="
    yield b"file:///{+a}{.b}{#c}\nfile:///d/e.txt#f"
    yield b"{a:2}-{a,b}{;c*}{&d}\nxy-xyz,w;c=1;c&d=2"
    yield b"x:{.a,b}{/c,d}\nx:.1.2/3/4"
    yield from (b"\n" + value for value in (b"plain", b"d/e/f.txt", b"%2e%2e/a", b"C:\\a"))


def check(data):
    source, uri = map(text, fields(data, 2))
    if not source:
        _check_places(uri)
        return
    try:
        template = UriTemplate(source)
    except ValueError as error:
        assert str(error).startswith(("Malformed URI template", "A URI template may have"))
        return
    values = template.match(uri)
    if values is None:
        return
    assert values.keys() <= set(template.variables)
    for found in values.values():
        for item in found if type(found) is list else [found]:
            assert "\0" not in item and ".." not in re.split(r"[/\\]", item)
    # Named values come in any order, a prefix drops text, and `{+a}` does not escape an escape again.
    exact = not re.search(r"\{[;?&]|\{[^}]*:", source) and "%" not in unquote(uri)
    if exact and len(template.variables) == sum(e.count(",") + 1 for e in re.findall(r"\{.*?\}", source)):
        assert unquote(expand(template, values)) == unquote(uri)


def _check_places(value):
    for template in [*SEGMENTS, *PATHS]:
        # As the peer spelled it, and with everything escaped.
        for spelling in (value, quote(value, safe="", errors="surrogateescape")):
            values = template.match(expand(template, {"a": "VALUE"}).replace("VALUE", spelling))
            if not values:
                continue
            path = "/".join(values["a"]) if type(values["a"]) is list else values["a"]
            joined = posixpath.normpath(posixpath.join("/root/in", path))
            if template in SEGMENTS:
                assert not path or (posixpath.dirname(joined) == "/root/in" and "\\" not in path)
            else:
                assert f"{joined}/".startswith("/root/in/")
                assert f"{ntpath.normpath(ntpath.join('Z:/root/in', path))}\\".startswith("Z:\\root\\in\\")
    if re.fullmatch(r"[^/\\\0\ud800-\udfff]+", value) and value not in (".", ".."):
        for template in [*SEGMENTS, QUERY]:
            uri = expand(template, {"a": value})
            assert len(uri) > MAX_URI_LENGTH or template.match(uri) == {"a": value}
