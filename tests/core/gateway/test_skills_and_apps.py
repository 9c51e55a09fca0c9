"""Skills and apps of several backends, through one gateway."""

import pytest

from mcp_core import Entry, Extension, ProtocolError, RemoteError
from mcp_core.extensions import apps
from mcp_core.extensions.skills import GET, IDENTIFIER, READ_DIRECTORY, SKILLS, Bundle, Skill, directory
from mcp_core.gateway.rules import AccessRule, Patterns, Policy

from .world import ERAS, NEW, said

VIEW = "ui://view/main.html"
URI, MARKED = "skill://refunds/SKILL.md", "skill://mcp.b/refunds/SKILL.md"
both_eras = pytest.mark.parametrize("era", ERAS)


class Skilled:
    """Gives a backend skills. Its files are among its resources only with `files`."""

    def __init__(self, server, *, files=False, directories=True):
        self.server, self.bundles, self.files = server, {}, files
        methods = {GET: self, READ_DIRECTORY: self}
        extension = Extension(IDENTIFIER, {"directoryRead": directories}, methods, (SKILLS,))
        server.hub.add_extension(extension, now=server.world.now)
        self.others, server._handle = server._handle, self.handle
        server.resource("skill://{+path}")

    def add(self, path, *, listed=True, **more):
        main = f"---\nname: {path.rpartition('/')[2]}\ndescription: Of {self.server.name}\n---\n"
        files = {"SKILL.md": main, f"forms/{self.server.name}.md": self.server.name, **more}
        bundle = self.bundles[path] = Bundle(path, {name: text.encode() for name, text in files.items()})
        if listed:
            self.server.hub.put(Entry(SKILLS, bundle.entry), now=self.server.world.now)
        for item in bundle.resources.values() if self.files else ():
            self.server.put("resources", **item)
        return self

    def handle(self, call):
        uri, bundles = call.params.get("uri"), self.bundles.values()
        if call.method == READ_DIRECTORY:
            try:
                return directory(uri, [item for each in bundles for item in each.resources.values()])
            except ProtocolError as refusal:
                return refusal
        for each in bundles:
            if call.method == GET and uri == each.uri:
                return {"skill": each.entry}
            if call.method == "resources/read" and uri in each.contents:
                return each.read(uri)
        return ProtocolError(-32602, "No such skill") if call.method == GET else self.others(call)


def listed(host):
    return [Skill.from_wire(item) for item in host.get("request", "skills/list")["skills"]]


def get(host, uri):
    return Skill.from_wire(host.get("request", GET, {"uri": uri})["skill"])


def contents(host, skill):
    """Every file of the skill but SKILL.md, once all have been verified."""
    return [skill.verify(uri, host.read(uri)).text for uri in skill.files][1:]


def children(host, uri):
    return [each["uri"] for each in host.get("request", READ_DIRECTORY, {"uri": uri})["resources"]]


def refused(host, method, **params):
    with pytest.raises(RemoteError) as caught:
        host.get("request", method, params)
    return caught.value.code in (-32602, -32002)


def with_app(server, *, listed=False):
    server.hub.set_extension(apps.IDENTIFIER, {})
    server.tool("show", _meta={**apps.tool_meta(VIEW), "openai/outputTemplate": VIEW})
    server.tool(f"refresh_{server.name}", _meta=apps.tool_meta(None, ["app"]))
    server.resource(VIEW if listed else "ui://view/{page}")
    return server


def app_host(world, era=NEW):
    host = world.host(era)
    host.client.set_extension(apps.IDENTIFIER, apps.SUPPORT[apps.IDENTIFIER])
    return host


def views(host):
    tools = host.get("request", "tools/list")["tools"]
    return {tool["name"]: apps.view_uri(tool) for tool in tools if apps.view_uri(tool)}


@both_eras
@pytest.mark.parametrize("files", [False, True])
@pytest.mark.parametrize("directories", [False, True])
def test_skills_with_one_uri_are_kept_apart_whole_and_still_verify(world, era, files, directories):
    for name in "abc":
        Skilled(world.server(name, era), files=files, directories=directories).add("refunds").add(
            f"own-{name}"
        )
    host = world.host(era)
    skills = {skill.uri: skill for skill in listed(host)}
    assert {uri: contents(host, skill) for uri, skill in skills.items()} == {
        URI: ["a"],
        MARKED: ["b"],
        "skill://mcp.c/refunds/SKILL.md": ["c"],
        **{f"skill://own-{name}/SKILL.md": [name] for name in "abc"},
    }
    assert all(get(host, uri) == skill for uri, skill in skills.items())
    assert children(host, "skill://mcp.b/refunds") == [MARKED, "skill://mcp.b/refunds/forms"]
    assert refused(host, READ_DIRECTORY, uri=MARKED) and refused(host, GET, uri="skill://none/SKILL.md")
    if files:
        assert sorted(host.names("resources")) == sorted(
            uri for each in skills.values() for uri in each.files
        )


def test_a_backend_cannot_put_a_file_or_a_skill_into_the_skill_of_another(world):
    Skilled(world.server("a")).add("refunds").add("mcp.b/other")
    Skilled(world.server("b")).add("refunds/forms")
    world.server("c").resource("skill://refunds/extra.md")
    host = world.host()
    assert {skill.uri: contents(host, skill) for skill in listed(host)} == {
        URI: ["a"],
        "skill://mcp.a/mcp.b/other/SKILL.md": ["a"],
        "skill://mcp.b/refunds/forms/SKILL.md": ["b"],
    }
    assert host.names("resources") == ["skill://mcp.c/refunds/extra.md"]


def test_an_edit_shows_at_once_though_no_notice_tells_of_it(world):
    skilled = Skilled(world.server()).add("refunds")
    host = world.host()
    listed(host)
    skilled.add("refunds", new="new")
    assert contents(host, get(host, URI)) == contents(host, *listed(host)) == ["a", "new"]


def test_a_skill_in_no_list_is_found_among_several_backends(world):
    for name in "ab":
        server = world.server(name)
        Skilled(server).add(f"quiet-{name}", listed=False)
    host = world.host()
    assert listed(host) == []
    assert [contents(host, get(host, f"skill://quiet-{name}/SKILL.md")) for name in "ab"] == [["a"], ["b"]]


def test_a_marked_skill_goes_on_working_when_the_clash_is_over(world):
    _, b = (Skilled(world.server(name)).add("refunds").server for name in "ab")
    host = world.host()
    held = get(host, MARKED)
    world.configure(b.spec())
    assert contents(host, held) == ["b"] and get(host, MARKED) == held


def test_an_invalid_entry_is_left_out_and_reported(world):
    server = Skilled(world.server()).add("refunds").server
    server.hub.put(Entry(SKILLS, {"uri": "skill://bad/SKILL.md"}), now=world.now)
    assert [skill.uri for skill in listed(world.host())] == [URI]
    assert any("left out of the skills" in report for report in world.reports())


def test_a_backend_that_does_not_answer_for_a_skill_is_named(world):
    server = Skilled(world.server()).add("refunds").server
    host = world.host()
    listed(host)
    server.hang()
    with pytest.raises(RemoteError, match="The backend a failed"):
        get(host, URI)


@pytest.mark.parametrize("files", [False, True])
@pytest.mark.parametrize(
    "filters", [{"deny": ("secret",)}, {"deny": ("skill://secret/SKILL.md",)}, {"allow": ("refunds",)}]
)
def test_a_filtered_skill_has_no_entry_no_files_and_no_directory(world, files, filters):
    world.start(Skilled(world.server(), files=files).add("refunds").add("secret").server.spec(**filters))
    host = world.host()
    assert [contents(host, skill) for skill in listed(host)] == [["a"]]
    assert not any("secret" in uri for uri in host.names("resources"))
    assert refused(host, GET, uri="skill://secret/SKILL.md")
    assert refused(host, READ_DIRECTORY, uri="skill://secret")
    for uri in ("secret/forms/a.md", "mcp.a/secret/forms/a.md", "refunds/../secret/forms/a.md"):
        assert refused(host, "resources/read", uri=f"skill://{uri}")


def test_a_denied_file_is_left_out_of_its_skill(world):
    world.start(Skilled(world.server()).add("refunds", **{"run.sh": "x"}).server.spec(deny=("*.sh",)))
    host = world.host()
    assert contents(host, *listed(host)) == contents(host, get(host, URI)) == ["a"]
    assert children(host, "skill://refunds") == [URI, "skill://refunds/forms"]
    assert all(refused(host, "resources/read", uri=f"skill://refunds/run.{end}") for end in ("sh", "SH"))


def test_what_the_callers_view_hides_cannot_be_reached_by_another_way(world):
    with_app(Skilled(world.server()).add("refunds").add("quiet", listed=False).server)
    world.start()
    hidden = ("a__show", "a__refresh_a", URI, "skill://quiet/SKILL.md", "ui://view/{page}")

    def rule(principal, kind, item):
        return kind == "resources" or not any(value in hidden for value in item.values())

    world.hub.set_visibility(rule, now=world.now)
    host = app_host(world)
    assert listed(host) == []
    assert all(refused(host, GET, uri=uri) for uri in (URI, "skill://quiet/SKILL.md"))
    assert refused(host, READ_DIRECTORY, uri="skill://refunds")
    assert all(refused(host, "resources/read", uri=uri) for uri in (VIEW, "skill://refunds/forms/a.md"))
    assert refused(host, "tools/call", name="refresh_a")


@pytest.mark.parametrize("files", [False, True])
def test_access_rules_bind_skills_their_files_views_and_bare_names(world, files):
    for name in "ab":
        unlisted = "quiet" if name == "a" else "calm"
        with_app(Skilled(world.server(name), files=files).add("refunds").add(unlisted, listed=False).server)
    world.start(policy=Policy(access=(AccessRule(allow=Patterns(["b__*"])),)))
    host = app_host(world)
    assert [(skill.uri, contents(host, skill)) for skill in listed(host)] == [(MARKED, ["b"])]
    assert children(host, get(host, MARKED).root) == [MARKED, "skill://mcp.b/refunds/forms"]
    assert host.read(views(host)["b__show"]) and host.call("refresh_b") == "b refresh_b"
    assert all(refused(host, GET, uri=uri) for uri in (URI, "skill://quiet/SKILL.md"))
    assert all(refused(host, READ_DIRECTORY, uri=uri) for uri in ("skill://refunds", "skill://quiet"))
    assert all(refused(host, "resources/read", uri=uri) for uri in (VIEW, URI, "skill://quiet/forms/a.md"))
    assert refused(host, "tools/call", name="refresh_a")


@both_eras
@pytest.mark.parametrize("lists", [(True, True), (True, False), (False, True), (False, False)])
def test_each_tool_shows_its_own_backends_view_listed_or_not(world, era, lists):
    for name, is_listed in zip("ab", lists, strict=True):
        with_app(world.server(name, era), listed=is_listed)
    host = world.host(era)
    assert views(host) == {"a__show": VIEW, "b__show": "ui://mcp.b/view/main.html"}
    for name, uri in views(host).items():
        [page] = host.read(uri)["contents"]
        assert (page["uri"], page["text"][0]) == (uri, name[0])
    [tool] = host.get("read_list", "tools", "b__show")["tools"]
    assert tool["_meta"]["openai/outputTemplate"] == "ui://mcp.b/view/main.html"


def test_a_denied_view_cannot_be_read_under_either_uri(world):
    a, b = (with_app(world.server(name)) for name in "ab")
    world.start(a.spec(deny=("ui://view/{page}",)), b.spec(deny=(VIEW,)))
    host = world.host()
    assert all(refused(host, "resources/read", uri=uri) for uri in views(host).values())


@both_eras
def test_an_app_calls_a_tool_by_the_name_that_only_its_backend_has(world, era):
    a, b = (with_app(world.server(name, era)) for name in "ab")
    b.tool("private", _meta=apps.tool_meta(VIEW, ["model"]))
    b.tool("denied")
    world.start(a.spec(deny=("show",)), b.spec(deny=("denied",)), world.server("c", tools=["plain"]).spec())
    host = world.host(era)
    assert [host.call(f"refresh_{name}") for name in "ab"] == ["a refresh_a", "b refresh_b"]
    assert all(refused(host, "tools/call", name=name) for name in ("show", "denied", "private", "plain"))


@both_eras
def test_host_and_backend_hear_of_each_others_extension(world, era):
    server = with_app(world.server("a", era))
    host = app_host(world)
    host.call("a__show")
    assert apps.supported(server.calls[-1].peer.capabilities["extensions"])
    assert apps.IDENTIFIER in host.client.capabilities["extensions"]
    assert "a__refresh_a" in host.names() and "a__refresh_a" not in world.host().names()


@both_eras
def test_a_backend_of_one_hosts_own_hears_whether_that_host_shows_views(world, era):
    server = with_app(world.server("a", "2025-11-25"))
    world.start(server.spec(isolated=True))
    for shows in (True, False):
        world.host(era, tasks=False, capabilities={"extensions": apps.SUPPORT} if shows else {}).call(
            "a__show"
        )
        assert apps.supported(server.calls[-1].peer.capabilities.get("extensions", {})) is shows


@pytest.mark.parametrize("shows", [False, True])
def test_a_backend_that_starts_after_the_single_host_has_spoken_hears_what_it_declared(world, shows):
    server = with_app(world.server("a", "2025-11-25"))
    server.hang()
    world.start(single=True)
    host = world.host("2025-11-25", capabilities={"extensions": apps.SUPPORT} if shows else {})
    server.hang(False)
    host.call("a__show")
    assert apps.supported(server.calls[-1].peer.capabilities.get("extensions", {})) is shows


@both_eras
def test_a_result_that_is_all_for_the_view_has_text_for_a_host_without_views(world, era):
    server = with_app(world.server("a", "2025-11-25"))
    server._handle = lambda call: {"content": [], "structuredContent": {"bolts": 3}}
    assert world.host(era).call("a__show") == '{"bolts": 3}'
    assert app_host(world).get("call_tool", "a__show")["content"] == []


def test_a_gateway_whose_backends_have_no_app_declares_none(world):
    world.server()
    assert apps.IDENTIFIER not in world.host().client.capabilities["extensions"]


def test_the_facade_neither_finds_nor_calls_a_tool_that_is_only_for_the_app(world):
    with_app(world.server())
    world.start(facade=True)
    host = app_host(world)
    found = host.call("search_tools")
    assert "a__show" in found and "refresh" not in found
    for name in ("a__refresh_a", "refresh_a"):
        assert "There is no tool" in said(host.get("call_tool", "call_tool", {"name": name}))


@both_eras
def test_behind_the_facade_a_host_counts_as_one_without_views(world, era):
    server, heard = with_app(world.server("a", era)), []

    def handle(call):
        heard.append(apps.supported(call.peer.capabilities.get("extensions", {})))
        return {"content": [], "structuredContent": {"bolts": 3}}

    server._handle = handle
    world.start(server.spec(isolated=True), facade=True)
    assert said(app_host(world).get("call_tool", "call_tool", {"name": "a__show"})) == '{"bolts": 3}'
    assert heard == [False]
