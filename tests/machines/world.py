"""Two applications on a connected pair, and every step that they or the network can take.

A step is plain data: where it needs a call or a question, it counts into those that are open. So a run can
be played again in another world, and the two compared.
"""

import functools
import json

import attrs

from mcp_core import (
    REVISIONS,
    Entry,
    Hub,
    InputRequired,
    Limits,
    ProtocolError,
    ToolError,
)
from mcp_core.machine.agenda import Timer
from mcp_core.protocol.lists import KINDS
from mcp_core.testing import Pair

from .ledger import HANDLER_ERROR, Account, Ledger, Work
from .spoiling import spoiler
from .tap import PipeTap

ROOMY = Limits(message_bytes=20_000)
TIGHT = attrs.evolve(
    ROOMY, running_calls=2, waiting_calls=5, outbox_bytes=200, subscriptions=3, tasks=3, rounds=3
)
URIS = ("note://a", "note://b", "note://c", "note://d")
TARGETS = ("plain", "task", "asks-first", "prompt", "resource")
_SCHEMA = {"type": "object"}
_AS_TASK = {"inputSchema": _SCHEMA, "execution": {"taskSupport": "optional"}}
_FIXTURES = (
    Entry("tools", {"name": "plain", "inputSchema": _SCHEMA}),
    Entry("tools", {"name": "task", **_AS_TASK}),
    Entry("tools", {"name": "asks-first", **_AS_TASK}, ask_first=True),
    Entry("prompts", {"name": "prompt"}),
    Entry("resourceTemplates", {"name": "resource", "uriTemplate": "work://{n}"}),
)


def pick(things, index):
    things = list(things)
    return things[-1 - index % len(things)] if things else None


def _entry(kind, name, version):
    key = {"resources": f"note://{name}", "resourceTemplates": f"note://{name}/{{x}}"}.get(kind, name)
    item = {"name": name, KINDS[kind].key: key, "description": f"version {version}"}
    return Entry(kind, {**item, "inputSchema": _SCHEMA} if kind == "tools" else item)


def _text(text):
    return {"type": "text", "text": text}


def question_of(kind, label):
    if kind == "form":
        form = {"type": "object", "properties": {"echo": {"type": "string"}}}
        return {"method": "elicitation/create", "params": {"message": label, "requestedSchema": form}}
    if kind == "sample":
        params = {"messages": [{"role": "user", "content": _text(label)}], "maxTokens": 9}
        return {"method": "sampling/createMessage", "params": params}
    return {"method": "roots/list"}


def _describe(value):
    """An action with its identities replaced by what is the same in every run."""
    if attrs.has(type(value)):
        shown = [field.name for field in attrs.fields(type(value)) if field.repr]
        return [type(value).__name__, *(_describe(getattr(value, name)) for name in shown)]
    return repr(value)


class _LateNotices:
    """Makes a hub like somebody else's: it gives no hints, and announces a change well after the result."""

    def __init__(self, hub, delay):
        self._announce = hub.announcer.list_changed
        self._agenda, self._delay = hub.agenda, delay
        self._timers = {}
        hub.announcer.list_changed = self._later
        hub.announcer.flush = lambda listener, route=None: None
        hub.announcer.changed_since = lambda version: []
        hub.on_close.append(lambda: [timer.stop() for timer in self._timers.values()])

    def _later(self, topic):
        timer = self._timers.setdefault(topic, Timer(self._agenda, functools.partial(self._announce, topic)))
        if not timer.running:
            timer.start(self._delay)


class World:
    """To run the machines on another transport, override `wire` and `tap_type`."""

    tap_type = PipeTap
    notice_delay = None
    """If set, the server's notices are this late. A test that sets it uses the fixture `no_hints`."""

    def wire(self):
        """The `binding` and `accept` of the pair."""
        return {}

    def cannot_stop(self, call, work):
        """Whether the transport leaves a client with no sure way to cancel this handler."""
        return False

    def __init__(self, revision, tight=False, page_size=None, watch=True, pinned="server"):
        self.revision, self.page_size, self.watched, self.pinned = revision, page_size, watch, pinned
        self.limits = TIGHT if tight else ROOMY
        self.ledger = Ledger(self.limits)
        self.offered = {(entry.kind.name, entry.key): entry for entry in _FIXTURES}
        self.trace = []
        self.hubs = []
        self.pair = Pair(
            self._new_hub(),
            revisions=[revision] if pinned == "client" else None,
            capabilities={"elicitation": {"form": {}}, "sampling": {}},
            roots=[{"uri": "file:///a"}],
            limits=self.limits,
            **self.wire(),
        )
        self.client, self.network = self.pair.client, self.pair.network
        self.network.up.window = self.network.down.window = 1 if tight else 4096
        self.tap = self.tap_type(self.network)
        self.client.watch(watch, now=self.now)

    @property
    def now(self):
        return self.pair.now

    def _new_hub(self):
        hub = Hub(
            {"name": "server"},
            seed=b"server %d" % len(self.hubs),
            state_keys=[b"k" * 32],
            revisions=[self.revision] if self.pinned == "server" else None,
            page_size=self.page_size,
            limits=self.limits,
        )
        hub.replace(self.offered.values(), now=0)
        if self.notice_delay is not None:
            _LateNotices(hub, self.notice_delay)
        self.hubs.append(hub)
        return hub

    # Checking.

    def settle(self):
        self.pair.settle()
        for action in self.pair.server_actions:
            self.trace.append((self.now, _describe(action)))
            self.ledger.server_did(action)
        for action in self.pair.client_actions:
            self.trace.append((self.now, _describe(action)))
            self.ledger.client_did(action, self.now)
        self.pair.server_actions.clear()
        self.pair.client_actions.clear()
        self.tap.check(self.revision, self.ledger.honest)
        self._check_bounds()

    def _check_bounds(self):
        limits, hub = self.limits, self.pair.hub
        open_calls = self.open_calls()
        assert all(call.outcome is None for call in open_calls), "a call ended, and no action said so"
        assert all(self.now < call.ends_at for call in open_calls), "a call outlived its deadline"
        assert len(open_calls) <= limits.running_calls + limits.waiting_calls
        assert len(self.ledger.questions) <= limits.running_calls
        assert len(self.ledger.subscribed) <= limits.subscriptions
        assert len(hub.tasks.tasks) <= limits.tasks
        for session in hub.sessions:
            inline = [call for call in self.ledger.running if call.session is session and call.task is None]
            assert len(inline) <= limits.running_calls
            assert session.inbound.count <= limits.running_calls + limits.waiting_calls
        for agenda in (self.client.agenda, hub.agenda):
            live = sum(entry[2] is not None for entry in agenda._heap)
            assert len(agenda._heap) <= 2 * live + 2 * (limits.running_calls + limits.waiting_calls)

    def open_calls(self):
        return [call for call, account in self.ledger.accounts.items() if not account.ended]

    def _track(self, call, work=None, about=None):
        self.ledger.accounts[call] = Account(work, about)
        if work is not None:
            work.calls.append(call)
        return call

    def result_of(self, call):
        self.settle()
        while call.outcome is None:
            self.wait(max(self.pair.deadline() - self.now, 0))
        assert isinstance(call.outcome, dict), f"{call!r} failed on a sound network: {call.outcome!r}"
        return call.outcome

    # Time and the network.

    def wait(self, seconds):
        self.settle()
        end = self.now + seconds
        while (when := self.pair.deadline()) is not None and when < end:
            self.pair.advance(max(when - self.now, 0))
            self.settle()
        self.pair.advance(max(end - self.now, 0))
        self.settle()

    def split(self, way, sizes):
        getattr(self.network, way).split = sizes

    def delay(self, way, seconds):
        getattr(self.network, way).delay = seconds

    def stall(self, way, stalled):
        getattr(self.network, way).stalled = stalled

    def trickle(self, way, size):
        for connection in self.network.live:
            getattr(connection, way).trickle(size)

    def drop(self):
        self.ledger.faults += 1
        self.network.drop()

    def restart(self):
        self.ledger.faults += 1
        self.pair.restart(self._new_hub())

    def refuse(self, refusing):
        self.ledger.faults += refusing
        self.network.refusing = refusing

    def slow_store(self, seconds):
        self.pair.store.delay = seconds

    def break_store(self, broken):
        self.ledger.faults += broken
        self.pair.store.failure = "it is down" if broken else None

    def noise(self, way, data):
        """A bad message that names no request, and so must spoil nothing."""
        if way == "up" and not self.client.outbound.ready:
            return  # While negotiating, a client takes an error with no id for the answer to its request.
        if b'"id"' not in data and b'"method"' not in data:
            self.ledger.noisy = True
            self._inject(way, data.rstrip(b"\n"))

    def forge(self, way, message):
        self.settle()
        self.ledger.honest = False
        self._inject(way, message if type(message) is bytes else json.dumps(message).encode())

    def tamper(self, way, skip, place, value):
        self.settle()
        self.spoil(way, skip, place, value)

    def spoil(self, way, skip, place, value):
        """Spoil one member of a message still to be written, which is then read as the real thing."""
        self.ledger.honest = False
        getattr(self.network, way).tamper = functools.partial(
            self.tap.rewrite, change=spoiler(skip, place, value)
        )

    def _inject(self, way, data):
        for connection in self.network.live[-1:]:
            getattr(connection, way).inject(self.tap.frame(data))

    # The client's application.

    def call(self, target, timeout=None, max_duration=None):
        work = Work(len(self.ledger.works), self.ledger.faults)
        self.ledger.works.append(work)
        arguments, options = {"n": str(work.number)}, {"now": self.now, "timeout": timeout}
        if target == "resource":
            call = self.client.read_resource(f"work://{work.number}", **options)
        elif target == "prompt":
            params = {"name": target, "arguments": arguments}
            call = self.client.request("prompts/get", params, max_duration=max_duration, **options)
        else:
            call = self.client.call_tool(target, arguments, max_duration=max_duration, **options)
        return self._track(call, work)

    def flood(self, target):
        for _ in range(TIGHT.running_calls + TIGHT.waiting_calls + 1):
            self.call(target)

    def cancel(self, index):
        """It may be a call that has just ended, which is a race and no misuse."""
        if call := pick(self.open_calls() or self.ledger.accounts, index):
            account = self.ledger.accounts[call]
            account.cancelled = True
            if account.work is not None:
                account.work.given_up = True
            self.client.cancel(call, now=self.now)

    def follow(self, index):
        if call := pick((call for call in self.ledger.accounts if call.task_id), index):
            self._track(self.client.resume_task(call.task_id, now=self.now), self.ledger.accounts[call].work)

    def ping(self):
        return self._track(self.client.ping(now=self.now))

    def read(self, kind, timeout=None):
        owed = {key for of, key in self.ledger.effects if of == kind}
        call = self._track(self.client.read_list(kind, now=self.now, timeout=timeout), about=kind)
        self.ledger.accounts[call].owed = owed
        return call

    def subscribe(self, uri, timeout=None):
        call = self._track(self.client.subscribe(uri, now=self.now, timeout=timeout), about=uri)
        self.ledger.wanted[uri] = call

    def unsubscribe(self, uri):
        self.ledger.wanted.pop(uri, None)
        self.ledger.subscribed.discard(uri)
        self.ledger.owed.discard(uri)
        self.client.unsubscribe(uri, now=self.now)

    def set_roots(self, name):
        self.client.set_roots([{"uri": f"file:///{name}"}], now=self.now)

    def answer(self, index, how="accept"):
        question = pick(self.ledger.questions, index)
        if question is None:
            return
        del self.ledger.questions[question]
        if not self.ledger.honest:
            self.client.respond(question, ProtocolError(-1, "no"), now=self.now)
            return
        form = question.kind == "elicitation"
        label = question.params["message"] if form else question.params["messages"][0]["content"]["text"]
        number, key, _ = label.split()
        work = self.ledger.works[int(number)]
        if how == "refuse":
            work.given_up, answer = True, ProtocolError(-1, "the user refused")
        elif form:
            answer = {"action": "accept", "content": {"echo": label}} if how == "accept" else {"action": how}
        else:
            answer = {"role": "assistant", "model": "m", "content": _text(label)}
        if question in self.client.questions.open:
            work.answers[key] = answer
        self.client.respond(question, answer, now=self.now)

    # The server's application. It knows only what has been drained, so it may act on an aborted call.

    def handler(self, index):
        call = pick(self.ledger.running, index)
        return call, call and (self.ledger.work_of(call) or Work(-1, 0))

    def _respond(self, call, outcome):
        if not call.aborted:
            del self.ledger.running[call]
        call.session.respond(call, outcome, now=self.now)

    def finish(self, index, how="result"):
        call, work = self.handler(index)
        if call is None:
            return
        text = f"{how} of {work.number}."
        if not call.aborted:
            work.given = how
        results = {
            "tools/call": {"content": [_text(text)]},
            "prompts/get": {"messages": [{"role": "user", "content": _text(text)}]},
            "resources/read": {"contents": [{"uri": "work://it", "text": text}]},
        }
        errors = {
            "tool error": ToolError(text),
            "protocol error": ProtocolError(HANDLER_ERROR + work.number, text),
        }
        self._respond(call, errors.get(how) or results[call.method])

    def ask(self, index, kinds):
        call, work = self.handler(index)
        if call is None:
            return
        questions = {
            f"q{place}": question_of(kind, f"{work.number} q{place} {call.round}")
            for place, kind in enumerate(kinds)
        }
        work.asked.extend(questions)
        work.unanswerable |= "form" in kinds and REVISIONS[self.revision].elicitation == "none"
        self._respond(call, InputRequired(questions, [work.number, call.round + 1]))

    def report(self, index, values):
        call, work = self.handler(index)
        for value in values if call else ():
            value += work.number / 1024  # So that one call's progress cannot pass for another's.
            work.reported.append(value)
            call.session.progress(call, value, now=self.now)

    def log(self, index, level):
        call, work = self.handler(index)
        if call is not None:
            call.session.log(call, level, work.number, now=self.now)

    def become_task(self, index):
        call, _ = self.handler(index)
        if call is not None and call.entry.task_support:
            call.session.start_task(call, now=self.now)

    def put(self, kind, name, version):
        entry = _entry(kind, name, version)
        self.offered[kind, entry.key] = entry
        self.pair.hub.put(entry, now=self.now)

    def grow(self, index, kind, how):
        """A handler adds an item, which nothing removes, and returns."""
        call, work = self.handler(index)
        if call is not None and call.method == "tools/call" and not call.aborted:
            name = f"grown{work.number}"
            self.put(kind, name, 0)
            work.effect = kind, _entry(kind, name, 0).key
            self.finish(index, how)

    def remove(self, kind, name):
        key = _entry(kind, name, 0).key
        self.offered.pop((kind, key), None)
        self.pair.hub.remove(kind, key, now=self.now)

    def churn(self, kind, gap):
        for turn in range(8):
            self.put(kind, "abcd"[turn % 4], turn)
            self.wait(gap)

    def update(self, uri):
        self.ledger.owed |= {uri} & self.ledger.subscribed
        self.pair.hub.resource_updated(uri, now=self.now)
