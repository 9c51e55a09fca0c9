"""Whatever is edited, changed or approved, nobody is listed, served or told of what is not theirs to see.

The model is a set of plain facts. It shares no code with the rules, the pins or the overrides. A backend that
sleeps is known by what it last offered, and what it has changed meanwhile counts once a call has woken it.
"""

import contextlib
import itertools
import json
import re

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant
from hypothesis.stateful import rule as step

from mcp_core import CallError, Principal
from mcp_core.gateway import pin_file
from mcp_core.gateway.spec import Override
from mcp_core.gateway.status import health, metrics

from .trusting import TrustingWorld, access, rule
from .world import ERAS

USERS = {
    "ada": Principal("ada", scopes="admin"),
    "bob": Principal("bob", claims={"groups": ["dev"]}),
    "eve": Principal("eve", scopes="admin", claims={"groups": ["dev"]}),
    "nobody": None,
}
AUDIENCES = [
    ({"subject": "ada"}, {"ada"}),
    ({"subject": "bob"}, {"bob"}),
    ({"scope": "admin"}, {"ada", "eve"}),
    ({"claim": {"groups": "dev"}}, {"bob", "eve"}),
    ({}, set(USERS)),
]
BACKENDS = ["north", "south"]
KINDS = {"tool1": "tools", "tool2": "tools", "tool3": "tools", "prompt1": "prompts", "file1": "resources"}
THINGS = list(itertools.product(BACKENDS, KINDS))
PATTERNS = {
    "*": set(THINGS),
    **{f"{backend}__*": {(backend, key) for key in KINDS} for backend in BACKENDS},
    **{f"*{key}": {(backend, key) for backend in BACKENDS} for key in KINDS},
    "north__tool1": {("north", "tool1")},
    "*alias": set(),
}
"""What each means by the things' own names. The last fits only the name that an override gives."""
IDLE = 40
patterns, things, users = (st.sampled_from(list(each)) for each in (PATTERNS, THINGS, USERS))
rules = st.lists(
    st.tuples(st.sampled_from(AUDIENCES), st.lists(patterns, max_size=2), st.lists(patterns, max_size=1)),
    max_size=4,
)
flags = st.booleans()


def published(backend, key):
    return f"notes://{backend}/{key}" if KINDS[key] == "resources" else f"{backend}__{key}"


class Team(RuleBasedStateMachine):
    """Each version of a thing has a mark in its description, such as `<north tool1 3>`."""

    def __init__(self):
        super().__init__()
        self.world, self.hosts, self.rules, self.damaged = TrustingWorld(), {}, [], False
        self.offered, self.approved, self.read, self.lists = {}, {}, {}, {}
        self.asked = {name: set() for name in USERS}
        self.known, self.renamed, self.lazy = {}, dict.fromkeys(BACKENDS), set()

    @initialize(
        hosts=st.tuples(*[st.tuples(st.sampled_from(ERAS), flags)] * len(USERS)),
        eras=st.tuples(*[st.sampled_from(ERAS)] * 2),
        facade=flags,
        first=rules,
        lazy=st.sets(st.sampled_from(BACKENDS)),
    )
    def start(self, hosts, eras, facade, first, lazy):
        world, self.facade, self.rules = self.world, facade, first
        for name, era in zip(BACKENDS, eras, strict=True):
            world.server(name, era, tools=()).hub.instructions = f"Of {name}: begin with tool1."
        for thing in THINGS:
            if thing[1] != "tool3":
                self.offer(thing, 0)
        self.approved = dict(self.offered)
        self.lazy, options = lazy, {"pinned": True, "audited": True, "limits": {"backend_idle": IDLE}}
        world.start(*self.specs(), facade=facade, policy=self.policy(), **options)
        for (name, principal), (era, http) in zip(USERS.items(), hosts, strict=True):
            self.hosts[name] = world.host(era, http=http, principal=principal, tasks=False).watch()

    def policy(self):
        return access(*(rule(" ".join(yes), " ".join(no), **who) for (who, _), yes, no in self.rules))

    def specs(self):
        return [
            server.spec(lazy=name in self.lazy, overrides={self.renamed[name] or "none": Override("alias")})
            for name, server in self.world.servers.items()
        ]

    def name_of(self, backend, key):
        return published(backend, key) if self.renamed[backend] != key else f"{backend}__alias"

    def asleep(self, backend):
        return not self.world.servers[backend].network.live

    def catch_up(self):
        self.known |= {thing: version for thing, version in self.offered.items() if not self.asleep(thing[0])}

    def offer(self, thing, version):
        backend, key = thing
        self.offered[thing] = version
        item = {"name": key, "description": f"<{backend} {key} {version}>"}
        item |= {"tools": {"inputSchema": {"type": "object"}}, "resources": {"uri": published(*thing)}}.get(
            KINDS[key], {}
        )
        self.world.servers[backend].put(KINDS[key], **item)

    def allowed(self, user):
        mine = [(yes, no) for (_, members), yes, no in self.rules if user in members]
        allowed, denied = ({t for each in mine for p in each[at] for t in PATTERNS[p]} for at in (0, 1))
        by_alias = set(self.renamed.items()) if any("*alias" in no for _, no in mine) else set()
        return allowed - denied - by_alias

    def visible(self, user):
        return {
            thing: version
            for thing, version in self.known.items()
            if thing in self.allowed(user)
            and (KINDS[thing[1]] == "resources" or (not self.damaged and self.approved.get(thing) == version))
        }

    @step(new=rules)
    def edit(self, new):
        self.rules = new
        self.world.govern(self.policy())

    @step(thing=things, version=st.integers(0, 2))
    def change(self, thing, version):
        self.offer(thing, version)

    @step(backend=st.sampled_from(BACKENDS), key=st.sampled_from([None, "tool1", "tool2", "tool3"]))
    def rename(self, backend, key):
        self.renamed[backend] = key
        self.world.configure(*self.specs())

    @step(lazy=st.sets(st.sampled_from(BACKENDS)))
    def make_lazy(self, lazy):
        self.lazy = lazy
        self.world.configure(*self.specs())

    @step(thing=things, version=st.integers(0, 2))
    def change_after_a_rest(self, thing, version):
        self.world.advance(IDLE + 1)
        for name, server in self.world.servers.items():
            assert self.asleep(name) == (name in self.lazy and not server.watched)
        self.offer(thing, version)

    @step(at=st.integers(0, 9))
    def approve(self, at):
        if not self.damaged and (changes := pin_file.changes(self.world.pins)):
            change = changes[at % len(changes)]
            self.approved[change.backend, change.key] = int(change.new["description"][-2])
            self.world.save(pin_file.approve(self.world.pins, [change]))

    @step()
    def damage_or_mend(self):
        self.damaged = not self.damaged
        self.world.gateway.set_pins(None if self.damaged else self.world.pins, now=self.world.now)

    @step(user=users, thing=things, complete=flags)
    def use(self, user, thing, complete):
        host, name, kind = self.hosts[user], self.name_of(*thing), KINDS[thing[1]]
        calls = self.world.servers[thing[0]].calls
        before, slept = len(calls), self.asleep(thing[0])
        self.asked[user].add(name)
        method, params = {
            "tools": (
                "tools/call",
                {"name": "call_tool", "arguments": {"name": name}} if self.facade else {},
            ),
            "prompts": ("prompts/get", {}),
            "resources": ("resources/read", {"uri": name}),
        }[kind]
        if complete and kind == "prompts":
            method = "completion/complete"
            params = {"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "a", "value": ""}}
        with contextlib.suppress(CallError):
            host.get("request", method, params or {"name": name})
        if slept and thing not in self.allowed(user):
            assert self.asleep(thing[0])
        self.catch_up()
        assert (len(calls) > before) == (thing in self.visible(user))

    @step(user=users, backend=st.sampled_from(BACKENDS))
    def subscribe_and_update(self, user, backend):
        host, uri = self.hosts[user], published(backend, "file1")
        self.asked[user].add(uri)
        host.get("subscribe", uri)
        before = len(host.received("notifications/resources/updated"))
        self.world.servers[backend].update(uri)
        heard = len(host.received("notifications/resources/updated")) > before
        assert heard == ((backend, "file1") in self.visible(user))

    @step(user=users, era=st.sampled_from(ERAS))
    def connect(self, user, era):
        host = self.world.host(era, principal=USERS[user])
        for backend in BACKENDS:
            told = f"Of {backend}" in (host.client.server.instructions or "")
            assert told == ((backend, "tool1") in self.visible(user))
        host.do("close")

    @invariant()
    def each_has_just_its_own(self):
        self.catch_up()
        self.world.advance(1)
        for user, host in self.hosts.items():
            visible = self.visible(user)
            for kind in ("tools", "prompts", "resources"):
                self.check_list(user, kind, {t: v for t, v in visible.items() if KINDS[t[1]] == kind})
            pages = json.dumps(health(self.world.gateway, USERS[user])) + metrics(
                self.world.gateway, USERS[user]
            )
            assert {name for name in BACKENDS if name in pages} == {backend for backend, _ in visible}
            # Since the last step, nothing at all on its wire has spoken of anything else.
            written = [part for each in host.network.connections for part in each.down.written]
            new = b"".join(part for part in written if id(part) not in self.read).decode()
            self.read |= {id(part): part for part in written}
            marks = {((b, k), int(v)) for b, k, v in re.findall(r"<(\w+) (\w+) (\d)>", new)}
            assert marks <= visible.items()
            names = {*(published(*thing) for thing in THINGS), *(f"{name}__alias" for name in BACKENDS)}
            named = {name for name in names if name in new}
            assert named <= {self.name_of(*thing) for thing in visible} | self.asked[user]

    def check_list(self, user, kind, expected):
        host, searched = self.hosts[user], self.facade and kind == "tools"
        if searched:
            items = json.loads(host.call("search_tools"))["tools"]
        else:
            items = host.get("request", f"{kind}/list")[kind]
        expected = {self.name_of(b, k): f"<{b} {k} {v}>" for (b, k), v in expected.items()}
        assert {item.get("uri", item["name"]): item["description"] for item in items} == expected
        was, notices = self.lists.get((user, kind), (expected, host.notices(kind)))
        assert (host.notices(kind) > notices) == (was != expected and not searched)
        self.lists[user, kind] = expected, host.notices(kind)

    def teardown(self):
        if self.world.gateway is not None:
            self.world.check_close()


TestTeam = Team.TestCase
TestTeam.settings = settings(max_examples=settings().max_examples // 5, stateful_step_count=15)
