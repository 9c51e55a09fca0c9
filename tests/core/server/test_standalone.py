"""What a driver on the core alone no longer has to know: the date, a store, and `taskSupport`."""

import pytest

from mcp_core import ClientSession, Entry, Hub, Invoke, Misuse, Principal, Send, ServerSession, Violation
from mcp_core.actions import Load, Publish, Save, Scan, Swap
from mcp_core.http import HttpServer, HttpSettings
from mcp_core.oauth.server import Protection, StaticTokens
from mcp_core.server.memory import Full, Memory

TOOL = {"name": "build", "inputSchema": {"type": "object"}}
WALL = 1_800_000_000


class Driver:
    """It moves messages, answers calls and keeps the time. Every other action of the hub's is set aside."""

    def __init__(self, hub, revision="2026-07-28"):
        self.hub, self.now, self.others, self.sent = hub, 5.0, [], []
        hub.put(Entry("tools", TOOL, task="required"), now=self.now)
        self.server = ServerSession(hub)
        self.client = ClientSession({"name": "c"}, seed=b"c", revisions=[revision])
        self.client.connection_made(now=self.now)

    def call(self):
        call = self.client.call_tool("build", {}, now=self.now)
        while call.outcome is None:
            ours, theirs = self.hub.drain(), self.client.drain()
            for action in theirs:
                if isinstance(action, Send):
                    self.server.receive(action.message, now=self.now)
            for action in ours:
                if isinstance(action, Send):
                    self.sent.append(action.message)
                    self.client.receive(action.message, now=self.now)
                elif isinstance(action, Invoke):
                    self.server.respond(action.call, {"content": []}, now=self.now)
                else:
                    self.others.append(action)
            if not ours and not theirs:
                self.now = min(
                    when for when in (self.hub.deadline(), self.client.deadline()) if when is not None
                )
                self.hub.handle_timeout(now=self.now)
                self.client.handle_timeout(now=self.now)
        return call

    def saw(self, *kinds):
        return [action for action in self.others if isinstance(action, kinds)]


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
def test_a_standalone_hub_dates_and_keeps_its_tasks(revision):
    driver = Driver(Hub.standalone({"name": "s"}, seed=b"s", wall=WALL, now=5), revision)
    call = driver.call()
    assert (call.status, driver.saw(Save, Load, Scan, Violation)) == ("completed", [])
    assert call.task_id and "2027-01-15T08:00:00" in str(driver.sent) and "1970-" not in str(driver.sent)
    driver.hub.close(now=driver.now)
    assert driver.hub.deadline() is None


@pytest.mark.parametrize(("now", "status"), [(5, 503), (WALL, 401), (WALL - 100, 400)])
def test_a_hub_that_was_never_told_the_date_lets_no_expired_token_in(now, status):
    tokens = StaticTokens({"t" * 16: Principal("ada", expires_at=WALL - 1)})
    http = HttpServer(Hub({"name": "s"}, seed=b"s"), HttpSettings(protection=Protection(tokens)))
    exchange = http.open(
        "GET", "/mcp", [("host", "localhost"), ("authorization", f"Bearer {'t' * 16}")], now=now
    )
    exchange.receive_eof(now=now)
    assert exchange.status == status  # 400 is for the missing session: the token was let in.
    assert ("set_wall_clock" in str(http.drain())) == (status == 503)


def test_a_task_that_does_not_fit_is_refused_with_the_limit():
    driver = Driver(Hub.standalone({"name": "s"}, seed=b"s", wall=WALL, now=5, store_bytes=10))
    assert "store_bytes is 10" in str(driver.call().outcome)


@pytest.mark.parametrize(("task", "listed"), [(True, "optional"), ("required", "required")])
def test_task_is_listed_as_task_support(task, listed):
    entry = Entry("tools", {**TOOL, "execution": {"other": 1}}, task=task)
    assert entry.item["execution"] == {"other": 1, "taskSupport": listed}


@pytest.mark.parametrize(("kind", "task"), [("tools", "yes"), ("prompts", True)])
def test_a_task_setting_that_would_do_nothing_is_misuse(kind, task):
    with pytest.raises(Misuse, match="only a tool"):
        Entry(kind, TOOL, task=task)


def test_memory_keeps_values_until_they_expire_and_never_evicts():
    memory = Memory(600)
    for request in (Save("a/1", b"x", 10), Save("b/1", b"y", 10), Load("a/1", 30), Publish(b"")):
        memory.perform(request, 0)
    with pytest.raises(Full):
        memory.perform(Save("c", b"z", 10), 0)
    assert memory.perform(Scan("a/"), 5) == [b"x"]
    assert memory.perform(Swap("a/1", b"other", None, 10), 5) == b"x"
    assert memory.perform(Swap("c", None, b"z", 10), 20) == b"z"
    assert memory.perform(Swap("c", b"z", None, 10), 20) is None
    assert memory.perform(Scan(""), 20) == [b"x"]


def test_a_scan_of_memory_goes_in_order_past_what_was_replaced_deleted_or_has_expired():
    memory = Memory(10_000)
    for key in ("k/d", "k/b", "l", "k/a", "k/", "j", "k/c", "k/e", "k/b"):
        memory.perform(Save(key, key.encode(), 5 if key == "k/c" else 60), 0)
    memory.perform(Swap("k/a", b"k/a", None, 60), 0)
    pages = [Scan("k/", after=after, limit=2) for after in ("", "b", "e")]
    assert [memory.perform(page, 10) for page in pages] == [[b"k/", b"k/b"], [b"k/d", b"k/e"], []]
    memory.perform(Save("k/c", b"again", 60), 10)
    assert memory.perform(Scan("k/", after="b"), 10) == [b"again", b"k/d", b"k/e"]
