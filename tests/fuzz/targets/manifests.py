"""A skill's entry from a server, and then one of its files. No file is outside the skill, or unverified."""

import contextlib
import hashlib
from urllib.parse import unquote

from mcp_core.extensions.skills import Bundle, Skill, SkillMismatch
from mcp_core.gateway.claims import Claims
from mcp_core.gateway.spec import BackendSpec
from tests.fuzz.inputs import as_json, values

BUNDLE = Bundle("acme/a", {"SKILL.md": b"---\nname: a\ndescription: d\n---\n", "forms/x y.png": b"\xff\0"})
WORDS = rb'"dynamic" "blob": "text": /SKILL.md ../ ./ // %2e %2f %5c \\ \ud800 sha256: skill:// true'.split()


def seeds():
    for entry in (BUNDLE.entry, {**BUNDLE.entry, "resources": "dynamic"}):
        for uri in BUNDLE.contents:
            yield as_json(entry) + b"\n" + as_json(BUNDLE.read(uri))


def check(data):
    entry, result = values(data, 2)
    try:
        skill = Skill.from_wire(entry)
    except ValueError as error:
        assert type(error) is ValueError
        return
    assert skill.to_wire() == entry and skill.locate("SKILL.md").startswith(skill.root)
    for uri in skill.files or [skill.uri]:
        assert uri.startswith(f"{skill.root}/") and skill.locate(uri) in (skill.files or [skill.uri])
        assert ".." not in unquote(uri).replace("\\", "/").split("/")
        with contextlib.suppress(SkillMismatch):
            file = skill.verify(uri, result if type(result) is dict else {})
            stated = f"sha256:{hashlib.sha256(file.content).hexdigest()}", len(file.content)
            assert skill.files[uri] == stated if file.verified else skill.files is None
    if skill.uri.startswith("skill://") and skill.files and skill.root.count("/") > 1:
        roots = frozenset([skill.root])
        moved = Skill.from_wire(Claims(roots=roots, moved=roots).skill(BackendSpec(name="b"), entry))
        assert moved.uri != skill.uri and list(moved.files.values()) == list(skill.files.values())
