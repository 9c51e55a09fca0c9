"""Nothing hidden leaks, through any method, error or notice.

Several principals use one server that has a rule. Each also has a twin server with no rule, which holds only
what that principal may see. Whatever is done, each must get the very same messages from both.
"""

import json
import re

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from mcp_core import CheckVisibility, Entry, Intercepted, Principal, Provided, Responding
from mcp_core.trace import Recorder
from tests.core.server.transcript import ERAS, NEW, Wire, World, text
from tests.core.trace.recording import replayed

USERS = ("ann", "bob", "cy")
NAMES = ("a", "b", "c")
EDITOR = "editor"
KINDS = ("tools", "prompts", "resources", "resourceTemplates")
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
URIS = ("n://a", "n://a/1", "n://b", "n://c/1", "n://row")
ROWS = [f"row{number}" for number in range(3)]
users, names, kinds = st.sampled_from(USERS), st.sampled_from(NAMES), st.sampled_from(KINDS)
things = st.tuples(kinds, names, st.sampled_from(["plain", "edited", "scoped", "strict", "task"]))
grants = st.fixed_dictionaries(
    {user: st.sets(st.sampled_from([*NAMES, *ROWS])).map({EDITOR}.union) for user in USERS}
)


def entry(kind, name, sort="plain"):
    item = {"name": name, "description": sort}
    if kind == "tools":
        item["inputSchema"] = {"type": "object", "required": ["n"] if sort == "strict" else []}
        item |= {"execution": {"taskSupport": "required"}} if sort == "task" else {}
    elif kind == "resources":
        item["uri"] = f"n://{name}"
    elif kind == "resourceTemplates":
        item["uriTemplate"] = {"a": "n://{+path}", "b": "n://{one}", "c": "n://c/{two}"}[name]
    return Entry(kind, item, completer=name, scopes="admin" if sort == "scoped" else ())


def requests():
    name, uri = st.sampled_from([*NAMES, *ROWS]), st.sampled_from(URIS)
    templates = st.sampled_from([*URIS, *(entry(KINDS[3], name).key for name in NAMES)])
    reference = name.map(lambda n: {"type": "ref/prompt", "name": n}) | templates.map(
        lambda u: {"type": "ref/resource", "uri": u}
    )
    lists = ["tools/list", "prompts/list", "resources/list", "resources/templates/list"]
    return st.one_of(
        st.tuples(st.sampled_from([*lists, "tasks/list"]), st.just({})),
        st.tuples(st.sampled_from(["tools/call", "prompts/get"]), name.map(lambda n: {"name": n})),
        st.tuples(st.just("tools/call"), name.map(lambda n: {"name": n, "task": {}})),
        st.tuples(st.just("resources/read"), uri.map(lambda u: {"uri": u})),
        st.tuples(
            st.just("completion/complete"),
            reference.map(lambda ref: {"ref": ref, "argument": {"name": "x", "value": ""}}),
        ),
    )


class Served(World):
    """Performs every action at once. A handler first does whatever is in `work`."""

    def __init__(self, shows, recorder=None):
        super().__init__(page_size=2)
        self.remove("t")
        if recorder is not None:
            self.hub = recorder.hub({"name": "s"}, seed=b"seed", page_size=2)
        self.shows, self.work, self.rows = shows, None, lambda: ROWS
        self.hub.set_provider("rows", "prompts", "rows", now=0)

    def settle(self):
        super().settle()
        while self.invoked or self.actions:
            if self.invoked:
                call = self.invoked.pop(0)
                call.session.respond(call, self._outcome(call), now=self.now)
            else:
                self._perform(self.actions.pop(0))
            super().settle()

    def _perform(self, action):
        match action:
            case CheckVisibility(principal, items):
                self.hub.visibility_checked(action, [self.shows(principal, *i) for i in items], now=self.now)
            case Intercepted(call):
                call.session.pass_request(call, now=self.now)
            case Responding(call, outcome) if outcome is not None:
                call.session.pass_response(call, outcome, now=self.now)

    def _outcome(self, call):
        if lookup := call.lookup:
            rows = {name: entry("prompts", name) for name in self.rows()}
            page = {"prompts": [row.item for row in rows.values()]}
            return Provided(page if lookup.key is None else rows.get(lookup.key))
        if work := self.work:
            self.work = None
            work()
        said = f"{call.entry.key} {call.arguments}"
        contents = [{"uri": "n://x", "text": said}]
        return {**text(said), "messages": [], "contents": contents, "completion": {"values": [said]}}


class Twins(RuleBasedStateMachine):
    @initialize(
        in_core=st.booleans(),
        intercepting=st.booleans(),
        eras=st.tuples(*[st.sampled_from(ERAS)] * len(USERS)),
        granted=grants,
        offered=st.lists(things, min_size=4, max_size=12),
    )
    def start(self, in_core, intercepting, eras, granted, offered):
        self.granted, self.entries, self.recorder, self.sent = granted, {}, Recorder(), []
        self.real = Served(self.shows, self.recorder)
        self.rule = self.shows if in_core else None
        self.real.hub.set_visibility(self.rule, now=0)
        self.twins = {user: Served(None) for user in USERS}
        for user, twin in self.twins.items():
            twin.rows = lambda user=user: [row for row in ROWS if row in self.granted[user]]
        for thing in [("tools", EDITOR), *offered]:
            self.put(thing)
        self.wires = {}
        for user, era in zip(USERS, eras, strict=True):
            principal = Principal(user, claims={"user": user})  # A trace does not hold claims.
            self.wires[user] = [Wire(era, world, TASKS, principal) for world in (self.real, self.twins[user])]
            for wire in self.wires[user]:
                wire.listen()
        for world in (self.real, *self.twins.values()) if intercepting else ():
            world.hub.intercept(now=world.now)

    def shows(self, principal, kind, item):
        return item["name"] in self.granted[principal.claims["user"]]

    def mirror(self, user):
        twin = self.twins[user]
        visible = [each for each in self.entries.values() if each.item["name"] in self.granted[user]]
        twin.hub.replace(visible, now=twin.now)

    def edit(self, thing, present):
        new = entry(*thing)
        self.entries.pop((new.kind, new.key), None)
        self.entries |= {(new.kind, new.key): new} if present else {}
        self.real.hub.replace(self.entries.values(), now=self.real.now)

    @rule(thing=things, present=st.booleans())
    def put(self, thing, present=True):
        self.edit(thing, present)
        for user in USERS:
            self.mirror(user)

    @rule(granted=grants)
    def change_the_answers(self, granted):
        self.granted = granted
        self.real.hub.set_visibility(self.rule, now=self.real.now)
        for user in USERS:
            self.mirror(user)

    @rule(user=users, request=requests())
    def ask(self, user, request):
        method, params = request
        while True:
            for wire in self.wires[user]:
                wire.request(method, **params)
            cursor = self.compare(user)[-1].get("result", {}).get("nextCursor")
            if cursor is None:
                break
            params = {"cursor": cursor}

    @rule(user=users, thing=things, present=st.booleans())
    def call_a_tool_that_changes_a_list(self, user, thing, present):
        self.real.work = lambda: self.edit(thing, present)
        self.twins[user].work = lambda: self.mirror(user)
        self.ask(user, ("tools/call", {"name": EDITOR}))
        self.real.work = self.twins[user].work = None
        for each in USERS:
            self.mirror(each)

    @rule(user=users, uri=st.sampled_from([*URIS, "n://"]))
    def subscribe(self, user, uri):
        for wire in self.wires[user]:
            if wire.revision == NEW:
                wire.request("subscriptions/listen", notifications={"resourceSubscriptions": [uri]})
            else:
                wire.request("resources/subscribe", uri=uri)

    @rule(uri=st.sampled_from(URIS))
    def update(self, uri):
        self.real.hub.resource_updated(uri, now=self.real.now)
        found = self.real.hub.registry.resolve(uri)
        for user, twin in self.twins.items():
            if found and found[0].item["name"] in self.granted[user]:
                twin.hub.resource_updated(uri, now=twin.now)

    @invariant()
    def each_gets_what_its_twin_gets(self):
        for world in (self.real, *self.twins.values()):
            world.wait(1)
        for user in USERS:
            self.compare(user)

    def compare(self, user):
        real, twin = (wire.read() for wire in self.wires[user])
        assert _comparable(real) == _comparable(twin), (real, twin)
        self.sent += real
        return real

    def teardown(self):
        if hasattr(self, "wires"):
            self.real.hub.close(now=self.real.now)
            assert self.real.hub.deadline() is None
            again = [each["message"] for each in replayed(self.recorder.take()) if each["action"] == "Send"]
            assert {*map(_text, self.sent)} <= {*map(_text, again)}


def _text(message):
    """Tasks have random ids, and are listed in their order."""
    if "tasks" in message.get("result", ()):
        return repr(sorted(map(_text, message["result"]["tasks"])))
    return re.sub(r'"taskId": "[^"]+"', "a task", json.dumps(message, sort_keys=True))


def _comparable(messages):
    """Notices of different lists have no order among themselves, but each has its side of a response."""
    runs = [[]]
    for message in messages:
        if "method" in message:
            runs[-1] = sorted([*runs[-1], _text(message)])
        else:
            runs += [_text(message), []]
    return runs


TestTwins = Twins.TestCase
TestTwins.settings = settings(max_examples=settings().max_examples // 3, stateful_step_count=40)
