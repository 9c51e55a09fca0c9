"""At every moment of a slow backend's outage and return, the gateway is right or says that it may not be."""

import itertools

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from mcp_core import RemoteError
from mcp_core.protocol.lists import TOOLS
from mcp_core.protocol.meta import STALE

from .world import ERAS, World, said

names, flags, eras = st.sampled_from("ab"), st.booleans(), st.sampled_from(ERAS)
delays = st.sampled_from([0.3, 0.02, 0])
ways = st.sampled_from([{}, {}, {"lazy": True}, {"isolated": True}])
LIMITS = {"backoff_ceiling": 1, "backend_idle": 3}
LISTS = {"tools": "echo", "prompts": "greet"}
"""What each backend has in each list for as long as it exists."""


class Outages(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World()
        self.options, self.asked = {}, []
        self.steps = itertools.count()

    @initialize(
        backends=st.tuples(*[st.tuples(eras, flags, delays, ways)] * 2),
        era=eras,
        http=flags,
        age=st.sampled_from([2, 0.4, 0]),
    )
    def start(self, backends, era, http, age):
        for name, (its_era, its_http, delay, options) in zip("ab", backends, strict=True):
            self.world.server(name, its_era, http=its_http).network.down.delay = delay
            self.options[name] = options
            self.deploy(name, changed=False)
        self.world.start(*self.specs(), limits=LIMITS)
        self.host, self.watcher = self.world.host(era, http=http), self.world.host(era)
        self.watcher.do("watch")
        self.ask()
        self.world.advance(age)

    def specs(self):
        return [self.world.servers[name].spec(**options) for name, options in self.options.items()]

    @rule(name=names, changed=flags)
    def deploy(self, name, changed):
        server = self.world.servers[name]
        server.deploy("echo", *[f"tool{next(self.steps)}"] * changed)
        server.put("prompts", name="greet")

    @rule(name=names, seconds=st.sampled_from([7, 1, 0]), changed=flags)
    def outage(self, name, seconds, changed):
        self.world.servers[name].kill()
        self.ask()
        self.world.advance(seconds)
        self.deploy(name, changed)
        self.keep_asking(0.25)

    @rule(name=names, hung=flags)
    def hang(self, name, hung):
        self.world.servers[name].hang(hung)

    @rule(name=names)
    def add_a_tool(self, name):
        self.world.servers[name].tool(f"tool{next(self.steps)}")

    @rule(name=names, options=ways, moved=flags)
    def reconfigure(self, name, options, moved):
        self.options[name] = options | ({"headers": {"x-step": str(next(self.steps))}} if moved else {})
        self.world.configure(*self.specs())

    @rule(seconds=st.sampled_from([0.1, 1, 6]))
    def wait(self, seconds):
        self.world.advance(seconds)

    @rule(step=st.sampled_from([0.02, 0.25]))
    def keep_asking(self, step):
        for _ in range(8):
            self.ask()
            self.world.advance(step)

    def ask(self):
        requests = [(f"{kind}/list", {}) for kind in LISTS]
        requests += [("tools/call", {"name": f"{name}__echo"}) for name in self.options]
        self.asked += [self.host.do("request", *request) for request in requests]

    @invariant()
    def nothing_that_exists_is_denied(self):
        for call in self.asked:
            if isinstance(call.outcome, RemoteError):
                assert "The backend" in call.outcome.message
            elif isinstance(call.outcome, dict) and call.method == "tools/call":
                assert call.outcome.get("isError") or said(call.outcome) == f"{call.params['name'][0]} echo"
            elif isinstance(call.outcome, dict) and not call.outcome.get("_meta", {}).get(STALE):
                kind = call.method.removesuffix("/list")
                listed = {item["name"] for item in call.outcome[kind]}
                assert listed >= {f"{name}__{LISTS[kind]}" for name in self.options}
        self.asked = [call for call in self.asked if call.outcome is None]

    def teardown(self):
        if self.world.gateway is None:
            return
        for server in self.world.servers.values():
            server.hang(False)
        self.world.advance(70)
        self.nothing_that_exists_is_denied()
        assert self.asked == []
        true = set()
        for name, server in self.world.servers.items():
            assert self.host.call(f"{name}__echo") == f"{name} echo"  # It wakes a lazy one.
            true |= {f"{name}__{entry.key}" for entry in server.hub.registry.each(TOOLS)}
        self.world.advance(2)
        known = self.watcher.client.catalog.lists[TOOLS]
        assert (set(known.items), set(self.host.names())) == (true, true)
        self.world.check_close()


TestOutages = Outages.TestCase
TestOutages.settings = settings(stateful_step_count=6)
