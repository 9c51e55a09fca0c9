"""Skills in the core: front matter, what a server makes of files, and what a client verifies."""

import base64
import re
import sys

import pytest

from mcp_core import Misuse, ProtocolError
from mcp_core.errors import needs_extra
from mcp_core.extensions.skills import Bundle, Skill, SkillMismatch, directory
from mcp_core.extensions.skills.front_matter import load_yaml, read_front_matter
from mcp_core.extensions.skills.skill import digest

MAIN = b"---\nname: refunds\ndescription: Give money back\n---\nSee references/a b.md\n"
FILES = {"SKILL.md": MAIN, "references/a b.md": "café".encode(), "logo.png": b"\x89PNG\xff", "x": b"\0"}
URI = "skill://billing/refunds/SKILL.md"


def bundle(**files):
    return Bundle("billing/refunds", {**FILES, **files})


def entry(**changes):
    return {**bundle().entry, **changes}


def read(skill, path, source=None):
    uri = skill.locate(path)
    return skill.verify(uri, (source or bundle()).read(uri))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *(("no", "no"), ("2026-01-01", "2026-01-01"), ("1_000", "1_000"), ("12:30", "12:30"), ("'1'", "1")),
        *(("010", 10), ("0x1F", 31), ("0o17", 15), ("1e3", 1000.0), ("True", True), ("", None), ("~", None)),
        *(("{1: [a, 2]}", {"1": ["a", 2]}), ("!!str 5", "5"), (">\n  a\n  b", "a b\n")),
    ],
)
def test_values_have_the_types_of_yaml_1_2(text, value):
    [found] = read_front_matter(f"---\nkey: {text}\n---\n".encode()).values()
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbf" + MAIN, MAIN.replace(b"\n", b"\r\n"), MAIN.replace(b"---\n", b"--- \t\n")],
)
def test_a_file_from_a_windows_editor_reads_the_same_and_is_served_byte_for_byte(content):
    made = bundle(**{"SKILL.md": content})
    assert made.entry["frontmatter"] == entry()["frontmatter"]
    assert read(Skill.from_wire(made.entry), "SKILL.md", made).content == content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# Refunds", "must begin with YAML front matter"),
        (MAIN.decode().encode("utf-16"), "save the file as UTF-8"),
        (b"---\n- a\n---\n", "must have fields"),
        (b"---\nname: refunds\ndescription: Use when: asked\n---\n", "line 3: .* in quotes"),
        (b"---\na: \x07\n---\n", "not YAML"),
        (b"---\na: 1\na: 2\n---\n", "line 3 .* come once"),
        (b"---\na: &x [1]\nb: *x\n---\n", "no alias"),
        (b"---\na: !!python/object/apply:os.getcwd []\n---\n", "nothing for the tag"),
        (b"---\na: .inf\n---\n", "no number"),
        (b"---\na: " + b"[" * 40 + b"]" * 40 + b"\n---\n", "more than 32 levels"),
        (b"---\na: " + b"x" * 70_000 + b"\n---\n", "at most 65536"),
        (MAIN.replace(b"refunds", b"Refunds"), "small letters"),
        (MAIN.replace(b"refunds", b"other"), "that of its folder"),
        (b"---\nname: refunds\n---\n", "its description"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_skill_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(ValueError, match=cause):
        bundle(**{"SKILL.md": content})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no SKILL.md"),
        (dict.fromkeys(map(str, range(513)), b""), "513 files"),
        ({"a": bytes((16 << 20) + 1)}, "16777217 bytes"),
    ],
    ids=["empty", "files", "bytes"],
)
def test_a_skill_that_hosts_need_not_take_is_refused(files, cause):
    with pytest.raises(ValueError, match=cause):
        Bundle("refunds", files)


def test_a_missing_yaml_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(Misuse, match=re.escape(needs_extra("reading a SKILL.md", "skills"))):
        load_yaml.__wrapped__()


def test_every_file_comes_back_verified_by_path_link_or_uri():
    skill = Skill.from_wire(entry())
    assert (skill.name, skill.description, skill.to_wire()) == ("refunds", "Give money back", entry())
    assert {path: read(skill, path).content for path in FILES} == FILES
    for link in ("./references/a%20b.md#top", "x/../references/a b.md", f"{skill.root}/references/a%20b.md"):
        file = read(skill, link)
        assert (file.text, file.mime_type, file.verified) == ("café", "text/markdown", True)


@pytest.mark.parametrize("path", ["new.md", "../other/SKILL.md", "skill://other/SKILL.md", "/x", "../../x"])
def test_a_file_that_the_entry_lacks_is_not_even_asked_for(path):
    with pytest.raises(SkillMismatch, match="has no file"):
        Skill.from_wire(entry()).locate(path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ([{"text": MAIN.decode() + "!"}], "its size"),
        ([{"blob": base64.b64encode(MAIN.replace(b"See", b"Eat")).decode()}], "its digest"),
        ([], "one text or blob"),
    ],
)
def test_content_that_differs_from_the_entry_is_refused(contents, cause):
    with pytest.raises(SkillMismatch, match=cause):
        Skill.from_wire(entry()).verify(URI, {"contents": contents})


def test_a_file_that_is_not_listed_cannot_be_verified():
    with pytest.raises(SkillMismatch, match="not listed"):
        Skill.from_wire(entry()).verify("skill://other/x", {"contents": [{"text": ""}]})


@pytest.mark.parametrize("resources", ["dynamic", None])
@pytest.mark.parametrize(("listed", "same"), [([1], True), ([True], False), ([1, 1], False), (..., False)])
def test_front_matter_is_compared_as_json_even_for_a_dynamic_skill(resources, listed, same):
    made = bundle(**{"SKILL.md": MAIN.replace(b"name:", b"m: {a: [1.0]}\nname:")})
    fields = entry()["frontmatter"] | ({} if listed is ... else {"m": {"a": listed}})
    item = made.entry
    skill = Skill.from_wire({**item, "frontmatter": fields, "resources": resources or item["resources"]})
    if same:
        assert read(skill, "SKILL.md", made).verified is (resources is None)
    else:
        with pytest.raises(SkillMismatch, match="front matter differs in 'm'"):
            read(skill, "SKILL.md", made)


def test_a_dynamic_skill_has_any_file_inside_it_and_none_outside():
    skill = Skill.from_wire(entry(resources="dynamic"))
    assert skill.locate("a b/c") == "skill://billing/refunds/a%20b/c"
    for path in ("../x", "%2e%2e/x", "a\\..\\..\\x", "file:///x"):
        with pytest.raises(SkillMismatch):
            skill.locate(path)


def listed(*uris):
    return [{"uri": uri, "digest": digest(b""), "size": 0} for uri in uris]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"frontmatter": {"name": "refunds"}}, "a name and a description"),
        ({"uri": "skill://other/SKILL.md"}, "does not end in the skill's name"),
        ({"resources": None}, "neither a list"),
        ({"resources": [{"uri": URI, "digest": "md5:0", "size": 0}]}, "SHA-256"),
        ({"resources": listed(URI, "skill://billing/other/x")}, "outside"),
        ({"resources": listed(URI, "skill://billing/refunds/%2E%2E/x")}, "outside"),
        ({"resources": listed(URI, URI)}, "twice"),
        ({"resources": []}, "not among its own"),
    ],
)
def test_an_entry_that_no_host_may_load_is_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        Skill.from_wire(entry(**changes))


def test_a_directory_has_its_direct_children():
    files = bundle().resources.values()
    children = directory("skill://billing/refunds", files)["resources"]
    assert [(child["name"], child["mimeType"]) for child in children] == [
        ("refunds", "text/markdown"),
        ("logo.png", "image/png"),
        ("references", "inode/directory"),
        ("x", "application/octet-stream"),
    ]
    for uri in (URI, "skill://billing/refunds/", "skill://bill", "skill:", None):
        with pytest.raises(ProtocolError) as caught:
            directory(uri, files)
        assert caught.value.code == -32602


def test_a_files_listing_has_its_digest_under_the_prefix_of_the_extension():
    bundle = Bundle("a", {"SKILL.md": b"---\nname: a\ndescription: d\n---\n"})
    [file] = bundle.entry["resources"]
    assert bundle.resources[bundle.uri]["_meta"] == {"io.modelcontextprotocol.skills/digest": file["digest"]}
