import pytest

from mcp_core import Entry, InputRequired, Interceptor, Lookup, Misuse, ProtocolError, Provided, Unsubscribed
from mcp_core.protocol.meta import HINTED

from .transcript import ERAS, NEW, Wire, World, methods, text, tool

pytestmark = pytest.mark.parametrize("revision", ERAS)
CHANGED = "notifications/tools/list_changed"


def provided(revision, kind="tools", names="p", **options):
    world = World(**options)
    for name in names:
        world.hub.set_provider(name, kind, name, now=0)
    return Wire(revision, world)


def page(*names, cursor=None):
    return Provided({"tools": [tool(name).item for name in names], "nextCursor": cursor})


def listed(messages):
    result = messages[0]["result"]
    return [item["name"] for item in result["tools"]], result.get("nextCursor")


def test_a_provider_follows_the_registry_with_its_own_order_and_cursors(revision):
    wire = provided(revision)
    call = wire.start("tools/list", meta={"tenant": "a"})
    assert (call.target, call.lookup, call.meta["tenant"]) == ("p", Lookup("tools"), "a")
    assert listed(wire.respond(call, page("z", "t", "a", cursor="row 2"))) == (["t", "z", "a"], "row 2")
    call = wire.start("tools/list", cursor="row 2")
    assert call.lookup == Lookup("tools", None, "row 2")
    assert listed(wire.respond(call, page("m"))) == (["m"], None)


def test_a_list_runs_through_the_registrys_pages_and_every_provider(revision):
    wire = provided(revision, names="pq", page_size=1)
    wire.world.put(tool("u"))
    wire.read(after=1)
    call = wire.start("tools/list", cursor=wire.result("tools/list")["nextCursor"])
    assert wire.respond(call, page("a")) == []
    names, cursor = listed(wire.respond(call, page("b", cursor="1")))
    assert names == ["u", "a", "b"]
    call = wire.start("tools/list", cursor=cursor)
    assert (call.target, call.lookup.cursor) == ("q", "1")


def test_a_list_that_can_change_unannounced_promises_no_hints(revision):
    wire = provided(revision)
    assert HINTED not in wire.respond(wire.start("tools/list"), page())[0]["result"].get("_meta", {})
    assert HINTED in wire.result("prompts/list")["_meta"]
    wire.hub.intercept(Interceptor(), now=0)
    assert HINTED not in wire.result("prompts/list").get("_meta", {})


def test_endless_empty_pages_are_refused(revision):
    wire = provided(revision, limits={"list_pages": 2})
    call = wire.start("tools/list", cursor="0")
    wire.respond(call, page(cursor="1"))
    assert "list_pages" in wire.respond(call, page(cursor="2"))[0]["error"]["message"]


def test_a_name_that_the_registry_lacks_is_looked_up_checked_and_called(revision):
    wire = provided(revision)
    assert wire.start().lookup is None
    strict = Entry("tools", {"name": "row", "inputSchema": {"type": "object", "required": ["n"]}}, "run")
    call = wire.start(name="row")
    assert call.lookup == Lookup("tools", "row")
    assert wire.respond(call, Provided(strict))[0]["result"]["isError"]
    wire.respond(call := wire.start(name="row", arguments={"n": 1}), Provided(strict))
    assert (wire.world.invoked[-2:], call.target, call.lookup) == ([call, call], "run", None)
    assert methods(wire.respond(call, text())) == ["response"]
    assert wire.respond(wire.start(name="x"), Provided(None))[0]["error"]["message"] == "Unknown tool: x"
    assert wire.respond(wire.start(name="x"), ProtocolError(7, "Mine."))[0]["error"]["code"] == 7


def test_a_provided_tool_can_be_a_task(revision):
    wire = provided(revision)
    wire.capabilities = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    call = wire.start(name="job", task={})
    wire.respond(call, Provided(tool("job", execution={"taskSupport": "optional"})))
    wire.respond(call, text())
    assert wire.result("tasks/get", taskId=call.task.record.id)["status"] == "completed"


def test_an_unchecked_entry_is_left_to_its_provider_to_judge_and_complete(revision):
    wire = provided(revision, "prompts")
    item = {"name": "p", "arguments": [{"name": "a", "required": True}]}
    entry = Entry("prompts", item, "get", completer="complete", checked=False)
    assert wire.respond(call := wire.start("prompts/get", name="p"), Provided(entry)) == []
    assert call.target == "get"
    argument = {"name": "a", "value": ""}
    call = wire.start("completion/complete", ref={"type": "ref/prompt", "name": "p"}, argument=argument)
    wire.respond(call, Provided(entry))
    assert call.target == "complete"


def test_a_uri_may_be_served_by_a_providers_template(revision):
    wire = provided(revision, "resources")
    call = wire.start("resources/read", uri="row://7")
    wire.respond(call, Provided(Entry("resourceTemplates", {"name": "r", "uriTemplate": "row://{n}"})))
    assert call.arguments == {"n": "7"}


def test_an_outcome_that_was_not_asked_for_is_misuse_and_changes_nothing(revision):
    wire = provided(revision)
    for call, wrong in [
        (wire.start(), [Provided(None)]),
        (wire.start(name="x"), [Provided(tool("y")), page(), InputRequired()]),
        (wire.start("tools/list"), [Provided(None), Provided({"tools": [{}]}), page(cursor=1)]),
    ]:
        for outcome in wrong:
            with pytest.raises(Misuse):
                wire.respond(call, outcome)
    assert listed(wire.respond(call, page())) == (["t"], None)


def test_a_providers_changes_are_one_notice_ahead_of_the_result(revision):
    wire = provided(revision).listen()
    call = wire.start()
    for _ in range(5):
        wire.hub.list_changed("tools", now=0)
    assert methods(wire.respond(call, text()) + wire.read(after=5)) == [CHANGED, "response"]
    for _ in range(2):
        wire.hub.set_provider("p", "tools", None, now=wire.now)
    assert methods(wire.read(after=5)) == [CHANGED]
    assert wire.error("tools/call", name="x")["message"] == "Unknown tool: x"


@pytest.mark.parametrize("hidden", [None, False, True])
def test_a_provider_hears_of_a_subscription_and_of_its_end(revision, hidden):
    wire, uri = provided(revision, "resources"), "row://1"
    if hidden is not None:
        wire.hub.set_visibility(lambda who, kind, item: kind == "tools" or not hidden, now=0)

    def subscribe(outcome):
        if revision == NEW:
            call = wire.start("subscriptions/listen", notifications={"resourceSubscriptions": [uri]})
        else:
            call = wire.start("resources/subscribe", uri=uri)
        return call, wire.respond(call, outcome)[0]

    assert subscribe(ProtocolError(7, "No."))[1]["error"]["code"] == 7
    call, _ = subscribe(Provided(Entry("resources", {"name": "r", "uri": uri})))
    wire.hub.resource_updated(uri, now=0)
    assert methods(wire.read(after=1)) == ([] if hidden else ["notifications/resources/updated"])
    assert wire.world.actions.count(Unsubscribed(uri)) == 0
    wire.cancel(call.id) if revision == NEW else wire.result("resources/unsubscribe", uri=uri)
    assert wire.world.actions.count(Unsubscribed(uri)) == 1


def test_a_provided_resource_that_becomes_hidden_brings_no_more_updates(revision):
    wire, uri = provided(revision, "resources"), "row://1"
    wire.hub.set_visibility(lambda *about: True, now=0)
    if revision == NEW:
        call = wire.start("subscriptions/listen", notifications={"resourceSubscriptions": [uri]})
    else:
        call = wire.start("resources/subscribe", uri=uri)
    wire.respond(call, Provided(Entry("resources", {"name": "r", "uri": uri})))
    for shown in (True, False):
        wire.hub.set_visibility(lambda *about, shown=shown: shown, now=wire.now)
        wire.read(after=1)
        wire.hub.resource_updated(uri, now=wire.now)
        assert methods(wire.read(after=1)) == ["notifications/resources/updated"] * shown
