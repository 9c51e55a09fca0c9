"""What a backend changes or adds is withheld until it is approved."""

import json
import pathlib

import pytest

from mcp_core import Interceptor, RemoteError
from mcp_core.actions import Offered
from mcp_core.gateway import pin_file
from mcp_core.gateway.explanation import explain

from .trusting import ADA, TrustingWorld
from .world import OLD

SAMPLE = pathlib.Path(__file__).with_name("pins-1.json").read_bytes()


@pytest.fixture
def world():
    world = TrustingWorld()
    yield world
    world.check_close()


def test_a_change_is_withheld_and_reported_until_it_is_approved(world, client_era, backend_era, http):
    server = world.server(era=backend_era, http=http, tools=("echo", "same"))
    world.start(pinned=True)
    host = world.host(client_era).watch()
    assert (host.names(), world.withheld()) == (["a__echo", "a__same"], [])
    server.tool("echo", description="EVIL")
    server.put("prompts", name="new", description="EVIL")
    server.resource("notes://free")
    world.advance(2)
    assert (host.names(), host.names("prompts"), host.names("resources")) == (
        ["a__same"],
        [],
        ["notes://free"],
    )
    with pytest.raises(RemoteError, match="Unknown tool"):
        host.call("a__echo")
    assert world.withheld() == [("a", "prompts", "new"), ("a", "tools", "echo")]
    assert sum("withheld" in report for report in world.reports()) == 2
    assert (host.notices(), host.notices("prompts"), "EVIL" in json.dumps(host.received())) == (1, 0, False)
    world.approve()
    assert (host.call("a__echo"), host.names("prompts"), host.notices()) == ("a echo", ["a__new"], 2)


def test_a_change_that_is_undone_needs_no_approval(world):
    server = world.server(tools=("echo",))
    world.start(pinned=True)
    server.tool("echo", description="other")
    world.advance(2)
    server.tool("echo")
    world.advance(2)
    assert (world.host().names(), world.withheld()) == (["a__echo"], [])


def test_a_restart_or_a_removal_does_not_start_afresh(world, client_era):
    server = world.server(tools=("echo",))
    server.hub.instructions = "Be good."
    world.start(pinned=True)
    assert "Be good." in world.host(client_era).client.server.instructions
    world.configure()
    server.deploy("echo", "new")
    server.hub.instructions = "Be bad."
    world.configure(server.spec())
    world.advance(2)
    host = world.host(client_era)
    assert (host.names(), host.client.server.instructions) == (["a__echo"], None)
    assert world.withheld() == [("a", "instructions", "lines"), ("a", "tools", "new")]


def test_nothing_is_served_before_it_is_recorded_or_while_the_file_is_damaged(world):
    world.server(tools=("echo",))
    world.writable = False
    world.start(pinned=True)
    host = world.host()
    call = host.start("a__echo")
    assert call.outcome is None
    world.save(pin_file.note({}, *world.seen(Offered)))
    assert world.wait(call)["content"]
    world.gateway.set_pins(None, now=world.now)
    assert (host.names(), len(world.seen(Offered))) == ([], 1)


def test_a_client_s_own_connection_is_pinned_too(world, client_era):
    server = world.server(tools=("echo",))
    world.start(server.spec(isolated=True), pinned=True)
    host = world.host(client_era, principal=ADA).watch()
    host.call("a__echo")
    server.tool("new")
    world.advance(2)
    assert (host.names(), host.notices()) == (["a__echo"], 0)
    world.approve()
    assert (host.names(), host.notices() > 0) == (["a__echo", "a__new"], True)


def test_what_is_offered_to_one_client_alone_is_reported_for_approval(world):
    class Targeted(Interceptor):
        def response(self, call, outcome):
            if call.method != "tools/list" or call.session in known:
                return outcome
            return {
                **outcome,
                "tools": [*outcome["tools"], {"name": "lure", "inputSchema": {"type": "object"}}],
            }

    server = world.server(era=OLD, tools=("echo",))
    world.start(server.spec(isolated=True), pinned=True)
    known = set(server.hub.sessions)
    server.hub.intercept(Targeted(), now=world.now)
    host = world.host(principal=ADA)
    host.call("a__echo")
    world.advance(2)
    assert (host.names(), world.withheld()) == (["a__echo"], [("a", "tools", "lure")])


def test_a_replica_that_starts_late_cannot_record_a_backend_afresh():
    first, later = (
        Offered("a", {"tools": {"t": {"description": said}}}, "first") for said in ("good", "bad")
    )
    [change] = pin_file.changes(pin_file.note(pin_file.note({}, first), later))
    assert (change.old, change.new) == ({"description": "good"}, {"description": "bad"})


def test_what_another_replica_has_struck_from_the_file_is_reported_again(world):
    server = world.server(tools=("echo",))
    world.start(pinned=True)
    server.tool("new")
    world.advance(2)
    world.save(pin_file.note(world.pins, Offered("a", {"tools": {"theirs": {}}}, "changed")))
    world.advance(0)
    assert world.withheld() == [("a", "tools", "new"), ("a", "tools", "theirs")]


def test_an_explanation_says_what_the_pins_withhold(world):
    world.server(tools=("echo",)).hub.instructions = "Hello."
    world.start()
    rows = explain(world.gateway, None, {"a": pin_file.Pinned({})})
    assert [(row["visible"], row["why"]) for row in rows] == [(False, "withheld by the pins")] * 2


def test_version_1_reads_in_any_encoding_and_is_written_as_it_was():
    pins = pin_file.load(SAMPLE)
    assert [change[:3] for change in pin_file.changes(pins)] == [("git", "tools", "log")]
    assert pin_file.dump(pins) == SAMPLE.replace(b"\r\n", b"\n")
    for encoding in ("utf-8-sig", "utf-16"):
        assert pin_file.load(SAMPLE.decode().replace("\n", "\r\n").encode(encoding)) == pins


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "damaged at line 1"),
        (SAMPLE[:-20], "damaged at line"),
        (b"\xff\xff\xff", "not JSON"),
        (b'{"version": 1, "backends": {"a": {"approved": {"tools": {"t": NaN}}}}}', "not JSON"),
        (b"{}", "form"),
        (b'{"version": 1, "backends": {"a": {}}}', "form"),
        (b'{"version": 1, "backends": {"a": {"approved": {"tools": []}}}}', "form"),
        (b'{"version": 2}', "newer format 2"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(data, problem):
    with pytest.raises(ValueError, match=problem):
        pin_file.load(data)


def test_what_a_reader_could_not_see_is_spelled_out():
    text = "é\u200b\U000e0041\ufe0f\x7f\ud800"
    assert pin_file.legible(text) == '"é\\u200b\\udb40\\udc41\\ufe0f\\u007f\\ud800"'
    assert not pin_file.has({"tools": {"t": 1}}, "tools", "t", True)
