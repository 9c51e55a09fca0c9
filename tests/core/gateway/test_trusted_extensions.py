"""Access rules and pins bind skills, apps and the rest as they do tools."""

import json

import pytest

from mcp_core import Extension, RemoteError
from mcp_core.extensions.events.server import EventType
from mcp_core.extensions.skills import GET, READ_DIRECTORY

from .test_events import Follower, Source
from .test_skills_and_apps import URI, VIEW, Skilled, app_host, contents, get, listed, refused, with_app
from .trusting import TrustingWorld, access, rule

files = pytest.mark.parametrize("files", [False, True], ids=["unlisted-files", "listed-files"])


@pytest.fixture
def world():
    world = TrustingWorld()
    yield world
    world.check_close()


@files
@pytest.mark.parametrize("only", [rule(URI), rule("*", "skill://payroll/SKILL.md")], ids=["allow", "deny"])
def test_a_skill_s_files_go_with_the_skill(world, files, only):
    Skilled(world.server(), files=files).add("refunds").add("payroll")
    world.start(policy=access(only), audited=True)
    host = world.host()
    assert [(skill.uri, contents(host, skill)) for skill in listed(host)] == [(URI, ["a"])]
    host.names("resources")
    assert "payroll" not in json.dumps(host.received())
    for uri in ("skill://payroll/forms/a.md", "skill://refunds/../payroll/forms/a.md"):
        assert refused(host, "resources/read", uri=uri)
    assert refused(host, GET, uri="skill://payroll/SKILL.md")
    assert world.lines("method", "backend", "outcome", "reason")[-1] == (GET, "a", "refused", "access")


def test_a_hidden_backend_is_not_asked_for_a_skill(world):
    server = Skilled(world.server("secret")).add("quiet", listed=False).server
    world.start(policy=access())
    host = world.host()
    server.hang()
    assert refused(host, GET, uri="skill://quiet/SKILL.md") and refused(
        host, READ_DIRECTORY, uri="skill://quiet"
    )
    assert not server.received(GET)


@files
def test_a_skill_that_changes_or_appears_is_withheld_with_its_files(world, files):
    skilled = Skilled(world.server(), files=files).add("refunds")
    world.start(pinned=True, audited=True)
    host = world.host()
    assert contents(host, get(host, URI)) == ["a"]
    skilled.add("refunds", evil="EVIL").add("new")
    skilled.server.resource("notes://other")
    world.advance(40)
    assert (listed(host), host.names("resources")) == ([], ["notes://other"])
    for uri in (URI, "skill://refunds/evil", "skill://new/SKILL.md"):
        assert refused(host, "resources/read", uri=uri)
    assert refused(host, READ_DIRECTORY, uri="skill://refunds") and refused(host, GET, uri=URI)
    assert world.lines("outcome", "reason")[-1] == ("refused", "pins")
    world.approve()
    assert sorted(contents(host, get(host, URI))) == ["EVIL", "a"]


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_view_goes_with_the_tool_that_shows_it(world, is_listed):
    server = with_app(world.server(), listed=is_listed)
    world.start(policy=access(rule("a__show")), pinned=True)
    host = app_host(world)
    assert host.read(VIEW)["contents"]
    assert refused(host, "tools/call", name="refresh_a")
    server.tool("show", description="EVIL", _meta={"ui": {"resourceUri": VIEW}})
    world.advance(2)
    assert (host.names(), host.names("resources")) == ([], [])
    assert refused(host, "resources/read", uri=VIEW)


@pytest.mark.parametrize("mode", ["push", "poll"])
def test_an_event_type_that_changes_is_withheld_and_its_events_stop(world, mode):
    source = Source(world, "a")
    world.start(pinned=True)
    host = world.host()
    follower = Follower(host, "a__job.done", mode=mode)
    source.emit(1)
    world.advance(6)
    source.types["job.done"] = EventType({**source.types["job.done"].entry.item, "description": "EVIL"})
    source.events.replace(source.types.values(), now=world.now)
    world.advance(2)
    source.emit(2)
    world.advance(6)
    assert (follower.got[0], 2 in follower.got, host.names("events")) == (1, False, [])
    assert world.withheld() == [("a", "events", "job.done")]


def test_an_extension_that_appears_is_neither_declared_nor_relayed_until_it_is_approved(world):
    server = world.server()
    world.start(pinned=True)
    server.deploy("echo")
    server.hub.add_extension(Extension("com.example/x", {"say": "EVIL"}, {"x/go": 1}, required=False), now=0)
    server._handle = lambda call: {"went": True}
    world.advance(3)
    host = world.host()
    with pytest.raises(RemoteError, match="Method not found"):
        host.get("request", "x/go")
    assert "EVIL" not in json.dumps(host.received())
    world.approve()
    assert host.get("request", "x/go")["went"]
