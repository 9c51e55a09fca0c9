"""A `SKILL.md`. It is refused with a cause, or else it can be served, and a host then verifies it."""

import contextlib

from mcp_core import Entry
from mcp_core.extensions.skills import SKILLS, Bundle, Skill, SkillMismatch
from mcp_core.extensions.skills.front_matter import read_front_matter
from mcp_core.extensions.skills.skill import climbs
from mcp_core.wire.codec import decode, encode
from tests.fuzz.inputs import text

BOM, HEAD = b"\xef\xbb\xbf", b"---\nname: a\ndescription: d\n"
DYNAMIC = Skill.from_wire({**Bundle("a", {"SKILL.md": HEAD + b"---\n"}).entry, "resources": "dynamic"})
WORDS = [
    BOM,
    *rb"--- ... &a *a <<: !!int !!float !!binary 0x 0o 1e999 .nan \ud800 | >- ? %YAML ../ %2e %5c".split(),
]


def seeds():
    yield HEAD + b"---\nBody\n"
    yield HEAD + b'm: {a: [1, 0x1f, 1.5e3, no, ~, true], "b": "\\u00e9"}\nt: |\n  two\n  lines\n---\n'
    yield BOM + HEAD.replace(b"\n", b"\r\n") + b"---\r\n"
    yield HEAD + b"a: &a [1]\nb: *a\n---\n"
    yield from (b"forms/../x.md#top", b"%2e%2e/x", b"..\\x")


def check(data):
    with contextlib.suppress(SkillMismatch):  # The same bytes, as a link within a skill.
        uri = DYNAMIC.locate(data.decode(errors="replace"))
        assert uri.startswith("skill://a/") and not climbs(uri)
    try:
        bundle = Bundle("a", {"SKILL.md": data})
    except ValueError as error:
        assert type(error) is ValueError and str(error).startswith(("it ", "its ", "line ", "byte "))
        return
    skill = Skill.from_wire(decode(encode(Entry(SKILLS, bundle.entry).item)))
    assert skill.verify(skill.uri, decode(encode(bundle.read(skill.uri)))).content == data
    if b"\r" not in data and not data.startswith(BOM) and len(data) < 30_000:
        assert read_front_matter(BOM + data.replace(b"\n", b"\r\n")) == skill.frontmatter, text(data)
