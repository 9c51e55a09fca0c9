"""What a replica reads from its store and its bus. Damage is refused, and spoils nothing but its own record.

The first line names what the rest is.
"""

import json

from mcp_core import InputRequired, ProtocolError, Save
from mcp_core.protocol.tasks import TRANSITIONS
from mcp_core.replicas.snapshot import Snapshot, session_key
from mcp_core.server.task_record import Record
from mcp_core.testing import SimulatedStore
from mcp_core.text import printable
from tests.core.replicas.bus_format import SAMPLES
from tests.core.replicas.fleet import NEW, OLD, QUESTION, Caller, Fleet, text
from tests.fuzz.inputs import as_json, fields

WORDS = [b'"%b"' % word.encode() for word in (*TRANSITIONS, "2025-03-26", NEW, "debug", "to", "ask", "gap")]


class Scene:
    """One replica with a session. Its ids are the same each time, so that a seed can name them."""

    def __init__(self):
        self.fleet = Fleet()
        self.fleet.store = SimulatedStore(
            self.fleet.clock
        )  # Not the strict one, since a reply echoes a spoiled ticket.
        self.replica = self.fleet.start()
        self.caller = Caller(self.fleet, OLD, self.replica)
        self.session = self.caller.headers["mcp-session-id"]

    def plant(self, key, value):
        self.fleet.store.ask(self.replica.hub, Save(key, value, 1000))
        self.fleet.settle()

    def ask(self, method, **params):
        return self.caller.ask(self.replica, method, **params)

    def get_busy(self):
        """A stream, a call, a task with a question, and a resumption that waits for another replica."""
        self.ask("resources/subscribe", uri="note://a")
        self.caller.listen(self.replica)
        self.ask("tools/call", name="work")
        self.task = self.caller.start_task(self.replica)
        self.replica.respond(InputRequired({"sure": QUESTION}))
        self.caller.listen(self.replica, "5-1")

    def key_of(self, task):
        return next(key for key in self.fleet.store.values if key.endswith(task))

    def conclude(self):
        self.fleet.advance(6)
        assert Caller(self.fleet, NEW, self.replica).ask(self.replica, "tools/list").result["tools"]
        for response in self.fleet.responses:
            response.drop()
        self.replica.hub.close(now=self.fleet.clock.now)
        assert self.replica.hub.deadline() is None


def seeds():
    scene = Scene()
    scene.get_busy()
    stored = scene.fleet.store.values
    key = scene.key_of(scene.task)
    yield b"session\n" + stored[session_key(scene.session)]
    yield b"key\n" + stored["state-key"]
    yield b"task\n" + stored[key].replace(scene.task.encode(), b"planted")
    yield b"task\n" + Record("planted", 0, 1, 60, "completed", "so", {"progress": 1}, result=text("a")).dump()
    yield b"task\n" + Record("planted", 0, 1, 60, "failed", error={"code": 1, "message": "no"}).dump()

    ours = {
        "to": scene.replica.cluster.id,
        "session": scene.session,
        "key": key,
        "ticket": next(iter(scene.replica.http._finder._resumption._receiving)),
        "stream": next(iter(scene.replica.http.sessions[scene.session].streams)),
        "responses": {name: {"action": "decline"} for name in Record.load(stored[key]).questions},
    }
    for sample in map(json.loads, SAMPLES):
        yield b"bus\n" + as_json({name: ours.get(name, value) for name, value in sample.items()})


def check(data):
    kind, document = fields(data, 2)
    if kind in CHECKS:
        CHECKS[kind](document)


def _session(document):
    sound = _loads(Snapshot, document)
    if sound is None:
        return
    scene = Scene()
    scene.plant(session_key(scene.session), document)
    answers = [scene.ask("tools/list"), scene.ask("resources/subscribe", uri="note://b")]
    assert all(answer.status in ((200, 400, 404) if sound else (503,)) for answer in answers)
    scene.caller.listen(scene.replica)
    scene.conclude()


def _task(document):
    sound = _loads(Record, document)
    if sound is None:
        return
    scene = Scene()
    task = scene.caller.start_task(scene.replica)
    for key in (scene.key_of(task).replace(task, "planted"), "task/anyone/planted"):
        scene.plant(key, document)
    modern = Caller(scene.fleet, NEW, scene.replica)
    answers = [
        modern.ask(scene.replica, "tasks/get", taskId="planted"),
        modern.ask(scene.replica, "tasks/update", taskId="planted", inputResponses={"sure": {}}),
        *(scene.ask(f"tasks/{verb}", taskId="planted") for verb in ("get", "result", "list", "cancel")),
    ]
    scene.conclude()
    for answer in answers:
        assert sound or answer.status == 503 or answer.error["data"] == {"store": "unavailable"}
        for message in answer.messages:
            error = message.get("error", {"code": 0, "message": ""})
            assert (type(error["code"]), type(error["message"])) == (int, str)
    for message in answers[0].messages:
        assert type(message.get("result", {}).get("statusMessage", "")) is str


def _key(document):
    scene = Scene()
    scene.plant("state-key", document)
    scene.fleet.advance(16)
    sealer = scene.replica.hub.sealer
    assert sealer.open(sealer.seal("state", None, 1), None, 0) == "state"
    scene.conclude()


def _bus(document):
    scene = Scene()
    scene.get_busy()
    scene.replica.cluster.receive(document, now=scene.fleet.clock.now)
    scene.conclude()
    assert all(printable(violation.detail) == violation.detail for violation in scene.replica.violations)


def _loads(kind, document):
    """Whether it is sound. None for most of what is not, since a whole scene for each would be slow."""
    try:
        loaded = kind.load(document)
    except ProtocolError:
        return False if len(document) % 16 == 0 else None
    assert kind.load(loaded.dump()) == loaded
    return True


CHECKS = {b"session": _session, b"task": _task, b"key": _key, b"bus": _bus}
