"""What a rule hides does not show through the files of a skill, or through a view."""

import pytest

from mcp_adapters import RemoteError, ResourceUpdated, Server, threads
from tests.adapters.waiting import eventually

from .folders import main, write

VIEW = "ui://shop/admin.html"


def listed(client):
    """The URIs of skills and of resources, without the scheme."""
    both = client.skills(refresh=True), client.resources(refresh=True)
    return [[each.uri.partition("://")[2] for each in items] for items in both]


@pytest.fixture(params=["its own", "an outer", "a mounted"])
def ruled(request, server):
    """The server to fill, and the one whose rule it is. The client connects to `server`."""
    if request.param == "its own":
        return server, server
    server.mount(inner := Server("inner"), "inner")
    return inner, server if request.param == "an outer" else inner


@pytest.mark.parametrize(
    ("hidden", "skills", "files"),
    [
        (("skills", "a/SKILL.md"), ["a/b", "c"], ["a/b/SKILL.md", "a/b/y", "c/SKILL.md"]),
        (("resources", "a/x"), ["a/b", "c"], ["a/b/SKILL.md", "a/b/y", "c/SKILL.md"]),
        (("skills", "a/b/SKILL.md"), ["c"], ["c/SKILL.md"]),
    ],
)
def test_a_skill_is_shown_whole_or_not_at_all(server, ruled, tmp_path, hidden, skills, files):
    mains = {f"{path}/SKILL.md": main(path[-1]) for path in ("a", "a/b", "c")}
    ruled[0].add_skills(write(tmp_path, {**mains, "a/x": b"x", "a/b/y": b"y"}))
    ruled[1].visible(lambda principal, kind, item: (kind, item["uri"].partition("://")[2]) != hidden)
    with threads.Client(server) as client:
        assert listed(client) == [[f"{path}/SKILL.md" for path in skills], files]


def test_an_edit_that_hides_a_skill_hides_its_files_and_their_updates(server, ruled, tmp_path):
    ruled[0].add_skills(write(tmp_path, {"a/SKILL.md": main("a"), "a/x": b"1", "c/SKILL.md": main("c")}))
    ruled[1].visible(lambda principal, kind, item: item.get("frontmatter", {}).get("reviewed") != "staff")
    with threads.Client(server) as client:
        for uri in ("skill://a/x", "skill://c/SKILL.md"):
            client.subscribe(uri)
        write(tmp_path, {"a/SKILL.md": main("a").replace(b": no", b": staff")})
        eventually(lambda: listed(client) == [["c/SKILL.md"], ["c/SKILL.md"]])
        events = client.events()
        write(tmp_path, {"a/x": b"22", "c/SKILL.md": main("c", "More.")})
        while not isinstance(event := events.get(20), ResourceUpdated):
            pass
        assert event.uri == "skill://c/SKILL.md"


def test_a_view_is_hidden_with_the_last_tool_that_names_it(server, ruled):
    inner, ruler = ruled
    inner.view(VIEW)(lambda: "<p>Salaries")
    inner.add_tool(lambda: "", name="admin", view=VIEW)
    ruler.visible(lambda principal, kind, item: not item["name"].endswith("admin"))
    with threads.Client(server) as client:
        assert client.resources() == []
        inner.add_tool(lambda: "", name="open", view=VIEW)
        assert client.read_view(VIEW).html == "<p>Salaries"
        inner.remove_tool("open")
        with pytest.raises(RemoteError, match="not found"):
            client.read_view(VIEW)
