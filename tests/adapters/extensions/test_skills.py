"""A folder of skills, served and read."""

import os
import shutil
import subprocess
import sys
import threading

import pytest

from mcp_adapters import Client, Misuse, RemoteError, ResourceUpdated, Server, Unsupported, threads
from mcp_adapters.extensions import skill_files
from mcp_core.extensions.skills import IDENTIFIER, SkillMismatch
from tests.adapters.waiting import MAX_WAIT, eventually

from .folders import URI, main, refunds, write


def uris(client):
    return [skill.uri for skill in client.skills()]


@pytest.mark.anyio
async def test_a_folder_is_listed_and_no_file_is_fetched_until_it_is_read(server, revision, tmp_path):
    files, reads = refunds(tmp_path), []
    server.add_skills(tmp_path)

    @server.middleware
    async def count(ctx, call_next):
        reads.append(ctx.method)
        return await call_next()

    async with Client(server, revisions=[revision]) as client:
        [skill] = await client.skills()
        assert skill == await client.get_skill(URI)
        assert skill.frontmatter == {"name": "refunds", "description": "About refunds", "reviewed": "no"}
        assert "resources/read" not in reads
        assert {path: (await client.read_skill(skill, path)).content for path in files} == files
        children = (await client.read_directory(skill.root)).resources
        assert [child.name for child in children] == ["refunds", "forms", "logo.png"]
        for ask in (client.get_skill, client.read_directory):
            with pytest.raises(RemoteError) as caught:
                await ask("skill://refunds/logo.png")
            assert caught.value.code == -32602


def test_an_edit_is_announced_and_the_old_entry_no_longer_verifies(server, revision, tmp_path):
    refunds(tmp_path)
    server.add_skills(tmp_path)
    with threads.Client(server, revisions=[revision]) as client:
        events = client.events()
        before = client.skills()
        client.subscribe(before[0].root + "/SKILL.md")
        refunds(tmp_path, "mean")
        while not isinstance(event := events.get(MAX_WAIT), ResourceUpdated):
            assert event is not None
        with pytest.raises(SkillMismatch, match="digest"):
            client.read_skill(before[0])
        after = client.skills()
        assert "Be mean" in client.read_skill(after[0]).text
        assert client.skills().version == after.version != before.version


def test_skills_come_and_go_with_their_folders_and_the_watcher_with_the_server(server, tmp_path):
    server.add_skills(tmp_path)
    refunds(tmp_path)
    with threads.Client(server) as client:
        assert uris(client) == [URI]
        write(tmp_path, {"new/SKILL.md": main("new")})
        shutil.rmtree(tmp_path / "refunds")
        eventually(lambda: [each.uri for each in client.resources()] == ["skill://new/SKILL.md"])
        assert uris(client) == ["skill://new/SKILL.md"]
    eventually(lambda: all(thread.name != "mcp-skills" for thread in threading.enumerate()))


def test_a_new_skill_is_an_event_long_before_the_ttl_is_over(revision, tmp_path):
    server = Server("cached", cache_ttl=3600)
    server.add_skills(tmp_path)
    with threads.Client(server, revisions=[revision]) as client:
        assert uris(client) == []
        events = client.events()
        refunds(tmp_path)
        while getattr(event := events.get(MAX_WAIT), "kind", None) != "skills":
            assert event is not None
        assert event.added == uris(client) == [URI]


def test_an_edit_that_keeps_a_files_size_reaches_a_client_that_has_not_subscribed(revision, tmp_path):
    server = Server("cached", cache_ttl=3600)
    refunds(tmp_path)
    server.add_skills(tmp_path)
    with threads.Client(server, revisions=[revision]) as client:
        events, before = client.events(), client.skills()
        write(tmp_path, {"refunds/forms/café menu.md": b"mean"})
        while getattr(event := events.get(MAX_WAIT), "kind", None) != "skills" or client.skills() == before:
            assert event is not None
        assert client.read_skill(*client.skills(), "forms/café menu.md").text == "mean"


def test_both_sides_of_a_session_with_skills_replay_from_their_traces(tmp_path):
    refunds(tmp_path / "skills")
    server = Server("traced", trace=tmp_path / "server.jsonl")
    server.add_skills(tmp_path / "skills")
    with threads.Client(server, trace=tmp_path / "client.jsonl") as client:
        client.read_skill(client.get_skill(*uris(client)))
    for side in ("server", "client"):
        command = [sys.executable, "-m", "mcp_adapters.cli", "replay", str(tmp_path / f"{side}.jsonl")]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0 and "skills/get" in done.stdout, done.stderr


def test_a_bad_skill_is_named_once_with_its_cause_and_served_when_mended(server, tmp_path, caplog):
    refunds(tmp_path)
    write(tmp_path, {"bad/SKILL.md": main("worse"), "small/skill.md": main("small")})
    server.add_skills(tmp_path)
    with threads.Client(server) as client:
        assert uris(client) == [URI]
        assert sorted(caplog.messages) == [
            f"{tmp_path}/bad/SKILL.md is not served: its name 'worse' must be that of its folder, 'bad'",
            f"{tmp_path}/small/skill.md is not served: its name must be SKILL.md",
        ]
        write(tmp_path, {"bad/SKILL.md": main("bad")})
        eventually(lambda: len(uris(client)) == 2)


def test_no_link_or_path_leaves_the_folder(server, tmp_path, caplog):
    folder = write(tmp_path, {"secret": b"s", "skills/shared.md": b"ours", "other/SKILL.md": main("other")})
    skill = write(folder / "skills/a", {"SKILL.md": main("a"), ".env": b"s", "Thumbs.db": b"", "a\\b": b""})
    links = {"out": "../../secret", "outs": "../../other", "loop": ".", "gone": "no", "in": "../shared.md"}
    for name, target in links.items():
        (skill / name).symlink_to(target)
    os.mkfifo(skill / "pipe")
    server.add_skills(folder / "skills")
    with threads.Client(server) as client:
        [served] = client.skills()
        assert list(served.files) == ["skill://a/SKILL.md", "skill://a/in"]
        for path in ("out", ".env", "../../secret", "%2e%2e/shared.md"):
            with pytest.raises(RemoteError):
                client.read_resource(f"skill://a/{path}")
    assert f"{skill}/out is not served: it links to something outside the folder" in caplog.messages


def test_a_folder_that_becomes_a_link_after_the_scan_is_not_followed(tmp_path):
    write(tmp_path, {"skills/a/forms/x": b"ours"})
    found = skill_files.scan(tmp_path / "skills", {})["a/forms/x"]
    (tmp_path / "skills/a/forms").rename(tmp_path / "outside")
    (tmp_path / "skills/a/forms").symlink_to(tmp_path / "outside")
    with pytest.raises(OSError):
        found.read()


def test_a_skill_past_a_limit_is_named_and_the_others_are_served(server, tmp_path, caplog):
    refunds(tmp_path)
    write(tmp_path, {f"{name}/SKILL.md": main(name) for name in ("maze", "large")})
    write(tmp_path, {"number/SKILL.md": main("number").replace(b"no\n", b"0x" + b"f" * 9000 + b"\n")})
    write(tmp_path, {"deep/" * 33 + "SKILL.md": main("deep")})
    os.truncate(tmp_path / "large/SKILL.md", 1 << 33)
    for level in range(25):
        (tmp_path / f"maze/{level}").mkdir()
        for name in "ab":
            (tmp_path / f"maze/{level}/{name}").symlink_to(f"../{level + 1}")
    server.add_skills(tmp_path)
    with threads.Client(server) as client:
        assert uris(client) == [URI]
    for cause in ("2048 files and folders", "only 16777216", "JSON has no number", "32 folders deep"):
        assert cause in caplog.text


def test_a_folder_with_too_many_names_is_given_up_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(skill_files, "MOST_NAMES", 5)
    refunds(tmp_path)
    assert len(skill_files.scan(tmp_path, problems := {})) == 3
    write(tmp_path, {"z": b""})
    assert skill_files.scan(tmp_path, problems) == {} and "more than 5 files" in problems[tmp_path]


def test_a_name_may_have_any_kind_of_space(server, tmp_path):
    name = "Screenshot at 9.41\u202fAM.png"
    server.add_skills(write(tmp_path, {"a/SKILL.md": main("a"), f"a/{name}": b"x"}))
    with threads.Client(server) as client:
        assert client.read_skill(*client.skills(), name).content == b"x"


def test_a_clash_with_the_outer_server_is_logged_and_later_edits_still_apply(server, tmp_path, caplog):
    inner = Server("inner")
    refunds(tmp_path / "outer", "outer")
    server.add_skills(tmp_path / "outer")
    inner.add_skills(write(tmp_path / "inner", {"notes.txt": b""}))
    server.mount(inner, "inner")
    with threads.Client(server) as client:
        refunds(tmp_path / "inner")
        eventually(lambda: f"{URI} is not served" in caplog.text)
        write(tmp_path / "inner", {"later/SKILL.md": main("later")})
        eventually(lambda: len(uris(client)) == 2)
        assert "Be outer" in client.read_skill(client.get_skill(URI)).text


def test_a_nested_skill_is_listed_by_itself_and_within_its_parent(server, tmp_path):
    write(tmp_path, {"a/SKILL.md": main("a"), "a/b/SKILL.md": main("b")})
    server.add_skills(tmp_path / "a", prefix="acme")
    with threads.Client(server) as client:
        outer, inner = client.skills()
        assert (list(outer.files), inner.uri) == ([outer.uri, inner.uri], "skill://acme/a/b/SKILL.md")
        assert client.read_skill(outer, "b/SKILL.md") == client.read_skill(inner)


def test_two_folders_with_one_skill_are_reported(server, tmp_path, caplog):
    for name in "ab":
        refunds(tmp_path / name, name)
        server.add_skills(tmp_path / name)
    with threads.Client(server) as client:
        assert "Be a." in client.read_skill(*client.skills()).text
    assert "give one of them a prefix" in caplog.text


def test_a_folder_that_is_missing_is_refused(server, tmp_path):
    with pytest.raises(Misuse, match="is none"):
        server.add_skills(tmp_path / "missing")


def test_a_hidden_skill_has_no_entry_no_files_and_no_directory(server, tmp_path):
    refunds(tmp_path)
    server.add_skills(tmp_path)
    server.visible(lambda principal, kind, item: kind != "skills")
    with threads.Client(server) as client:
        assert uris(client) == []
        for ask, uri in (
            (client.get_skill, URI),
            (client.read_resource, URI),
            (client.read_directory, URI[:-9]),
        ):
            with pytest.raises(RemoteError):
                ask(uri)


def test_a_mounted_server_brings_its_skills_and_their_edits(server, tmp_path):
    inner = Server("inner")
    inner.visible(lambda principal, kind, item: "hidden" not in item["uri"])
    inner.add_skills(write(tmp_path, {"hidden/SKILL.md": main("hidden")}))
    server.mount(inner, "inner")
    with threads.Client(server) as client:
        refunds(tmp_path)
        assert eventually(lambda: uris(client)) == [URI]
        assert client.read_skill(client.get_skill(URI)).verified


def test_a_server_without_the_extension_has_no_skills_and_is_not_asked(server):
    with threads.Client(server) as client:
        assert client.skills() == []
        with pytest.raises(Unsupported, match="does not offer skills"):
            client.get_skill(URI)


def test_an_invalid_entry_is_left_out_with_its_cause(server, caplog):
    good = {"uri": URI, "frontmatter": {"name": "refunds", "description": "d"}, "resources": "dynamic"}
    server.add_extension(IDENTIFIER)
    server.method("skills/list")(lambda params: {"skills": [{**good, "uri": "skill://x/SKILL.md"}, good]})
    with threads.Client(server) as client:
        assert uris(client) == [URI]
        with pytest.raises(Unsupported, match="resources/directory/read"):
            client.read_directory("skill://refunds")
    assert "does not end in the skill's name" in caplog.text
