"""Each row of the table, for a host that does the thing, one that does not, and one that was not tried."""

import pytest

from mcp_core import Hub, Save, Send, ServerSession
from mcp_core.doctor.host import PAGE_SIZE, HostCheckServer, as_markdown
from mcp_core.protocol.extensions import TASKS
from mcp_core.protocol.meta import CLIENT_CAPABILITIES, CLIENT_INFO, VERSION
from mcp_core.testing import Clock

from .scripted_server import NEW, OLD

EVERYTHING = {"roots": {}, "sampling": {}, "elicitation": {}, "extensions": {TASKS: {}}}
ANSWERS = {
    "roots": {"roots": [{"uri": "file:///private"}]},
    "sampling": {"role": "assistant", "content": {"type": "text", "text": "private"}, "model": "m"},
    "elicitation": {"action": "accept", "content": {"name": "private"}},
}
REFETCH = "Refetches tools after a notice"
both_eras = pytest.mark.parametrize("revision", [OLD, NEW])


class Host:
    def __init__(self, revision=OLD, capabilities=EVERYTHING, name="host", listens=True):
        self.clock, self.received, self.id = Clock(), [], 0
        self.hub = Hub({"name": "doctor"}, seed=b"doctor" * 6, page_size=PAGE_SIZE)
        self.server = HostCheckServer(self.hub, now=0)
        self.session = ServerSession(self.hub)
        info = {"name": name, "version": "1"}
        self.meta = (
            {VERSION: NEW, CLIENT_INFO: info, CLIENT_CAPABILITIES: capabilities} if revision == NEW else {}
        )
        if not self.meta:
            self.ask("initialize", protocolVersion=revision, capabilities=capabilities, clientInfo=info)
        elif listens:
            topics = {f"{topic}ListChanged": True for topic in ("tools", "prompts", "resources")}
            self.ask("subscriptions/listen", notifications=topics)

    def send(self, **message):
        self.session.receive({"jsonrpc": "2.0", **message}, now=self.clock.now)
        self.wait(0)

    def ask(self, method, meta=None, **params):
        self.id += 1
        self.send(id=self.id, method=method, params={**params, "_meta": self.meta | (meta or {})})
        return self.received[-1].get("result")

    def call(self, name, meta=None, more=None, **arguments):
        return self.ask("tools/call", meta, name=name, arguments=arguments, **more or {})

    def wait(self, seconds):
        self.clock.advance(seconds, self.hub)
        while actions := self.hub.drain():
            self.received += [action.message for action in actions if isinstance(action, Send)]
            for action in actions:
                if isinstance(action, Save):
                    self.hub.stored(action, now=self.clock.now)

    def row(self, check):
        [host] = self.server.report()["hosts"]
        [row] = [row for row in host["checks"] if row["check"] == check]
        return f"{row['result']}: {row['evidence']}"


@both_eras
def test_what_was_not_exercised_is_unknown(revision):
    [host] = Host(revision).server.report()["hosts"]
    known = [row["check"] for row in host["checks"] if row["result"] != "unknown"]
    assert known == [
        "Has a channel for notices",
        "Declares roots",
        "Declares sampling",
        "Declares elicitation",
    ]


@both_eras
@pytest.mark.parametrize("topic", ["tools", "prompts", "resources"])
def test_the_lists_change_unasked_and_a_refetch_is_timed_and_counted(revision, topic):
    host = Host(revision)
    before = host.ask(f"{topic}/list")
    host.wait(2.25)
    assert [each.get("method") for each in host.received].count(f"notifications/{topic}/list_changed") == 1
    assert host.ask(f"{topic}/list")[topic] != before[topic]
    host.ask(f"{topic}/list")
    host.wait(60)
    assert (
        host.row(f"Refetches {topic} after a notice")
        == "yes: 1 of 1 notices; after 250 ms; fetches for each: 2"
    )


@both_eras
def test_a_host_that_ignores_a_notice_is_judged_only_once_its_time_is_up(revision):
    host = Host(revision)
    host.ask("tools/list")
    host.wait(6)
    assert host.row(REFETCH).startswith("unknown")
    host.wait(6)
    host.ask("tools/list")
    assert host.row(REFETCH).startswith("no: no tools/list within 5 s") and "10 s later" in host.row(REFETCH)


def test_a_host_that_left_early_is_not_blamed():
    host = Host()
    host.ask("tools/list")
    host.wait(3)
    host.session.close(now=3)
    host.wait(60)
    assert host.row(REFETCH).startswith("unknown") and host.row("Follows pages of tools").startswith(
        "unknown"
    )


def test_a_stateless_host_that_never_listens_is_told_apart_from_one_that_ignores_notices():
    host = Host(NEW, listens=False)
    host.ask("tools/list")
    host.wait(60)
    assert host.row("Has a channel for notices").startswith("no: no subscriptions/listen")
    assert host.row(REFETCH).startswith("unknown")


def test_only_a_tool_that_came_after_the_first_listing_counts_as_added():
    host, check = Host(), "Calls a tool that was added later"
    host.ask("tools/list")
    host.call("changing_0")
    assert host.row(check).startswith("unknown")
    assert "changing_1" in host.call("doctor_change")["content"][0]["text"]
    host.call("changing_1")
    assert host.row(check).startswith("yes")


@pytest.mark.parametrize("topic", ["tools", "prompts", "resources"])
def test_following_pages_is_seen(topic):
    host = Host()
    cursor = host.ask(f"{topic}/list")["nextCursor"]
    host.wait(6)
    assert host.row(f"Follows pages of {topic}").startswith("no")
    host.ask(f"{topic}/list", cursor=cursor)
    assert host.row(f"Follows pages of {topic}").startswith("yes")


def test_a_host_that_reads_one_page_can_still_get_the_report():
    host = Host()
    names = [tool["name"] for tool in host.ask("tools/list")["tools"]]
    assert "doctor_report" in names and "on_page_two" not in names
    assert host.call("doctor_report")["content"][0]["text"] == as_markdown(host.server.report())


@both_eras
def test_progress_tokens_overlaps_and_cancellations_are_seen(revision):
    host, checks = Host(revision), ("Sends progress tokens", "Overlaps calls", "Sends cancellations")
    for _ in range(2):
        host.call("doctor_slow", seconds=1.5)
        host.wait(2)
    assert [host.row(check).split(":")[0] for check in checks] == ["no", "unknown", "unknown"]
    host.call("doctor_slow", {"progressToken": 0})
    host.call("doctor_slow")
    host.send(method="notifications/cancelled", params={"requestId": host.id})
    assert [host.row(check).split(":")[0] for check in checks] == ["yes"] * 3


def test_neither_a_closed_listen_nor_a_lost_connection_is_a_cancellation():
    host = Host(NEW)
    host.send(method="notifications/cancelled", params={"requestId": 1})
    host.call("doctor_slow")
    host.session.close(now=0)
    assert host.row("Sends cancellations").startswith("unknown")


@both_eras
@pytest.mark.parametrize("feature", ANSWERS)
def test_an_answer_is_noted_and_what_it_says_is_not(revision, feature):
    host = Host(revision)
    asked = host.call("doctor_ask", feature=feature)
    assert host.row(f"Answers {feature}").startswith("unknown")
    if revision == NEW:
        more = {"requestState": asked["requestState"], "inputResponses": {feature: ANSWERS[feature]}}
        host.call("doctor_ask", more=more, feature=feature)
    else:
        host.send(id=host.received[-1]["id"], result=ANSWERS[feature])
    assert host.row(f"Answers {feature}").startswith("yes")
    assert "private" not in as_markdown(host.server.report())


@pytest.mark.parametrize("reply", [{"error": {"code": -32601, "message": "What?"}}, {"result": {"roots": 1}}])
def test_a_host_that_declares_a_feature_and_cannot_answer_is_found_out(reply):
    host = Host()
    host.call("doctor_ask", feature="roots")
    host.send(id=host.received[-1]["id"], **reply)
    assert host.row("Declares roots").startswith("yes") and host.row("Answers roots").startswith("no")


@both_eras
def test_a_feature_that_is_not_declared_is_not_asked_for(revision):
    host = Host(revision, {})
    assert "not asked" in host.call("doctor_ask", feature="sampling")["content"][0]["text"]
    assert host.row("Declares sampling").startswith("no") and host.row("Answers sampling").startswith(
        "unknown"
    )


@both_eras
def test_a_task_counts_once_the_host_comes_back_for_it(revision):
    host = Host(revision)
    created = host.call("doctor_task", more={"task": {}} if revision == OLD else {})
    assert host.row("Uses tasks").startswith("unknown")
    host.call("on_page_two")
    host.ask("tasks/get", taskId=created.get("task", created)["taskId"])
    assert host.row("Uses tasks") == "yes: 1 tasks/get" and host.row("Overlaps calls").startswith("unknown")


@both_eras
def test_a_host_that_takes_no_tasks_is_said_not_to(revision):
    host = Host(revision, {})
    host.call("doctor_task")
    assert host.row("Uses tasks").startswith("no")


def test_a_hosts_violations_are_listed_and_its_words_stay_text():
    host = Host(name="a|b\n<img> [x](y) \x1b[2J")
    assert host.server.report()["violations"] == []
    host.send(id=None, method="ping")
    table = as_markdown(host.server.report())
    assert table.startswith(r"### a\|b\\n\<img\> \[x\](y) \\x1b\[2J 1, revision")
    assert "- malformed-message: a request's id" in table


def test_cancelling_a_task_is_a_cancellation():
    host = Host(NEW)
    host.ask("tasks/cancel", taskId=host.call("doctor_task")["taskId"])
    assert host.row("Sends cancellations") == "yes: tasks/cancel"


def test_a_revision_with_no_tasks_is_given_as_the_reason():
    assert Host("2025-06-18").row("Uses tasks") == "no: its revision has none"


def test_closing_in_the_middle_of_a_trial_leaves_no_timer():
    host = Host()
    host.ask("tools/list")
    host.call("doctor_slow")
    host.wait(3)
    host.hub.close(now=3)
    host.hub.drain()
    assert host.hub.deadline() is None
