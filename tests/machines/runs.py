"""Hypothesis state machines over a `World`. Each is a choice of steps; every check applies to them all."""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from mcp_core.protocol.lists import KINDS
from mcp_core.testing import strategies as peer

from . import ending, story
from .misuse import misuse
from .spoiling import ODD_VALUES
from .world import TARGETS, URIS, World


def _one(*values):
    return st.sampled_from(values)


@st.composite
def _forgeries(draw):
    batches = st.lists(peer.messages(), max_size=3)
    return draw(peer.messages() | peer.near_misses() | peer.garbage() | batches)


_index = _one(0, 1, 2, 3)
_way = _one("up", "down")
_kind = _one("tools", *KINDS)
_name = _one(*"abcd")
_uri = _one(URIS[0], *URIS)
_timeout = _one(None, None, 0.2, 3, 600)
_kinds = st.lists(_one("sample", "form", "sample", "roots"), max_size=2)
_values = st.lists(st.integers(0, 40), min_size=1, max_size=3) | st.just(list(range(25)))

STEPS = {
    "wait": [_one(0.01, 0.06, 0.06, 0.3, 1, 6, 70)],
    "split": [_way, peer.splits()],
    "delay": [_way, _one(0, 0.02, 0.2, 2)],
    "stall": [_way, st.booleans()],
    "trickle": [_way, st.integers(1, 400)],
    "drop": [],
    "restart": [],
    "refuse": [st.booleans()],
    "slow_store": [_one(0, 0.1, 2)],
    "break_store": [st.booleans()],
    "noise": [_way, peer.garbage()],
    "forge": [_way, _forgeries()],
    "tamper": [_way, st.integers(0, 3), st.integers(0, 30), _one(*ODD_VALUES)],
    "call": [_one(*TARGETS), _timeout, _one(None, None, None, 5)],
    "flood": [_one(*TARGETS)],
    "cancel": [_index],
    "follow": [_index],
    "ping": [],
    "read": [_kind, _timeout],
    "subscribe": [_uri, _timeout],
    "unsubscribe": [_uri],
    "set_roots": [_name],
    "answer": [_index, _one("accept", "accept", "decline", "refuse")],
    "finish": [_index, _one("result", "result", "tool error", "protocol error")],
    "ask": [_index, _kinds],
    "report": [_index, _values],
    "log": [_index, _one("debug", "error")],
    "become_task": [_index],
    "put": [_kind, _name, _one(0, 1, 2)],
    "grow": [_index, _kind, _one("result", "result", "tool error", "protocol error")],
    "remove": [_kind, _name],
    "churn": [_kind, _one(0.03, 0.1)],
    "update": [_uri],
    "misuse": [st.integers(0, 21)],
}
# Each is a function of `story.py` that gives several steps, which chance alone would seldom line up.
SCENES = {
    story.hurried: [_one(*TARGETS), _values],
    story.overtaken: [_kind, _one(0.02, 0.2), _one(0.06, 0.15, 0.3, 0.6, 0.7)],
    story.growth: [_one("plain", "plain", "task"), _kind, _one("result", "protocol error"), _one(0, 0.1, 3)],
    story.restless: [st.integers(1, 12)],
    story.interview: [_one(*TARGETS), _kinds, _kinds],
    story.race: [_one("task", "asks-first"), _one(0, 0.2), _one(0, 0.1, 0.3), st.booleans()],
    story.swap: [_uri, _uri, _one(0, 0.02, 0.2)],
}
_NEEDS_HANDLER = ("finish", "grow", "ask", "report", "log", "become_task")

_NETWORK = "wait wait split delay stall trickle drop"
_OUTAGES = f"{_NETWORK} restart refuse"
MIXES = {
    "calls": f"{_OUTAGES} call call hurried flood cancel finish finish report report log ping misuse noise",
    "lists": f"{_OUTAGES} put put overtaken restless remove churn read read call finish cancel noise",
    "effects": "wait delay stall drop growth growth growth call task grow grow read read cancel put",
    "subscriptions": f"{_OUTAGES} subscribe subscribe swap unsubscribe update update cancel put",
    "rounds": f"{_NETWORK} call call interview ask ask answer answer finish report cancel set_roots misuse",
    "tasks": f"{_NETWORK} restart slow_store break_store task task race interview flood follow become_task "
    "ask ask answer answer finish finish report log cancel cancel misuse",
    "garbage": "wait split stall drop call task ask answer finish report put subscribe "
    "forge echo tamper tamper",
}


def play(world, steps):
    for name, arguments, drained in steps:
        if name == "misuse":
            misuse(world, *arguments)
        elif name is not None:
            getattr(world, name)(*arguments)
        if drained:
            world.settle()
    return world


def _record(world):
    wire = [(made.up.written, made.down.written) for made in world.network.connections]
    return world.trace, wire


def conclude(world, recover):
    if recover:
        ending.recover(world)
    ending.close(world)
    return _record(world)


def compare(world, make_world, steps, recover):
    """The same steps give the same actions and bytes, with whole writes and without the misuse."""
    first = conclude(world, recover)

    def without(*names):
        kept = [(None if name in names else name, *rest) for name, *rest in steps]
        return conclude(play(make_world(), kept), recover)

    if without("split", "misuse") != first:
        assert without() == first, "the same inputs gave other actions"
        assert without("split") == first, "the splits made a difference"
        raise AssertionError("misuse changed something")


def check(make_world, steps):
    """Put a fixed run through every check."""
    compare(play(make_world(), steps), make_world, steps, recover=True)


class Run(RuleBasedStateMachine):
    revision = None
    world_type = World

    def __init__(self):
        super().__init__()
        self.steps = []
        self.sound = False

    @initialize(
        tight=st.booleans(),
        page_size=_one(None, 1, 2),
        watch=_one(True, True, False),
        pinned=_one("server", "client"),
        recover=_one(True, True, True, False),
        connected=_one(True, True, False),
    )
    def start(self, recover, connected, **options):
        self.options, self.recover = options, recover
        self.world = self.make_world()
        self.take(None, (), connected)

    def make_world(self):
        return self.world_type(self.revision, **self.options)

    def take(self, *step):
        self.sound = False
        self.steps.append(step)
        play(self.world, [step])
        self.sound = True

    def teardown(self):
        if self.sound:
            compare(self.world, self.make_world, self.steps, self.recover)


def _rule(name):
    drained = _one(True, True, True, False)

    def step(self, arguments, drained):
        self.take("call" if name == "task" else name, arguments, drained)

    def echo(self, way, index, data):
        """A near miss of something that was really said gets much further than a made-up message."""
        said = self.world.tap.heard["client" if way == "up" else "server"][-6:]
        if said:
            message = st.just(said[index % len(said)])
            self.take("forge", (way, data.draw(message | peer.near_misses(message))), True)

    def scene(self, arguments):
        for step in getattr(story, name)(*arguments):
            self.take(*step)

    if getattr(story, name, None) in SCENES:
        scene.__name__ = name
        return rule(arguments=st.tuples(*SCENES[getattr(story, name)]))(scene)
    if name == "echo":
        return rule(way=_way, index=st.integers(0, 5), data=st.data())(echo)
    arguments = [_one("task", "asks-first"), *STEPS["call"][1:]] if name == "task" else STEPS[name]
    step.__name__ = name
    made = rule(arguments=st.tuples(*arguments), drained=drained)(step)
    if name in _NEEDS_HANDLER:
        return precondition(lambda self: self.world.ledger.running)(made)
    return precondition(lambda self: self.world.ledger.questions)(made) if name == "answer" else made


def machine(mix, revision, world_type=World):
    """A step that is named twice in its mix is taken twice as often."""
    rules = {f"{name}_{place}": _rule(name) for place, name in enumerate(MIXES[mix].split())}
    return type(mix.title(), (Run,), {**rules, "revision": revision, "world_type": world_type})
