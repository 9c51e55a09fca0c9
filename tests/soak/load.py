"""Waves of calls on one process, amid cancels, disconnects, restarts and list changes."""

import asyncio
import contextlib
import json
import math
import os
import random
import signal
import sys
import time
from collections import Counter

from . import flatness
from .peers import NEW, OLD, WAYS, OnHttp, text_of, visit
from .processes import HOST, MAX_WAIT, Fault, Program, as_backend, command, require, until

WAVES = 40
SHARES = {"stdio": 0.68, "HTTP session": 0.08, "stateless HTTP": 0.08, "WebSocket": 0.15, "legacy SSE": 0.01}
KINDS = {"echo": 964, "steps": 15, "blocking": 5, "cancel": 5, "race": 5, "resume": 5, "change": 1}
BACKENDS = {"old": 49, "new": 49, "session": 1, "stateless": 1}
LIMITS = {
    # What is kept on purpose must fill during the warm-up, or it would pass for a leak.
    "replay_bytes": 1024 * 1024,
    "session_idle": 20,
    # Backends are killed far more often than real ones die, and on a machine that the load keeps busy.
    "backoff_ceiling": 0.5,
    "backend_wait": MAX_WAIT,
    "probe_timeout": MAX_WAIT,
}


class Lists:
    """What a client believes. It lists only when it is told of a change, so a lost notice leaves it wrong."""

    def __init__(self, peer):
        self.names, self._peer, self._due, self._fetching = {}, peer, set(), {}
        peer.on_notice = self._hear

    async def start(self):
        await self._peer.listen(toolsListChanged=True)
        await asyncio.gather(*map(self._refresh, self._peer.revisions))

    def _hear(self, notice):
        if notice["method"] == "notifications/tools/list_changed":
            self._refresh(NEW if "_meta" in notice.get("params", {}) else OLD)

    def _refresh(self, revision):
        self._due.add(revision)
        if revision not in self._fetching:
            self._fetching[revision] = asyncio.create_task(self._fetch(revision))
        return self._fetching[revision]

    async def _fetch(self, revision):
        while revision in self._due:
            self._due.remove(revision)
            tools = (await self._peer.result("tools/list", revision))["tools"]
            self.names[revision] = {tool["name"] for tool in tools if "extra-" in tool["name"]}
        del self._fetching[revision]


class Load:
    def __init__(self, program, seed, in_flight, backends=None):
        """`backends` has, for a gateway, the `Program` of each backend, or None for its own subprocesses."""
        self.tally = Counter()
        self._program, self._seed, self._backends = program, seed, backends or {}
        self._in_flight = in_flight
        self._prefixes = [f"{name}__" for name in self._backends] or [""]
        self._weights = [BACKENDS[name] for name in self._backends] or [1]
        self._residents = {}
        self._back_at = {}
        """When each backend was last known to be well again."""

    async def run(self, calls):
        samples = []
        async with contextlib.AsyncExitStack() as stack:
            for way in WAYS:
                peer = await stack.enter_async_context(visit(self._program, way))
                self._residents[way] = peer, Lists(peer)
                await self._residents[way][1].start()
            if (
                not self._backends
            ):  # Fill the pool of idle threads, which would otherwise creep up to its size.
                await asyncio.gather(
                    *(self._residents["stdio"][0].start_tool("nap").reply for _ in range(100))
                )
            for wave in range(WAVES):
                await self._wave(wave, calls / WAVES)
                await self._audit()
                samples.append(self._program.gauges())
                print(f"\rwave {wave + 1} of {WAVES}", end="\r", file=sys.stderr, flush=True)
        return samples

    async def _wave(self, wave, calls):
        """Half of each transport's calls are a client's that stays, and half are a passing visitor's."""
        try:
            async with asyncio.timeout(2 * MAX_WAIT), asyncio.TaskGroup() as group:
                for way, share in SHARES.items():
                    count, resident = math.ceil(calls * share / 2), self._residents[way][0]
                    group.create_task(self._work(resident, f"{wave}r{list(WAYS).index(way)}", count))
                    group.create_task(self._pass_by(way, f"{wave}v{list(WAYS).index(way)}", count))
                if self._backends and wave % 2:
                    group.create_task(self._restart(list(self._backends)[wave // 2 % len(self._backends)]))
        except* Fault as faults:
            while isinstance(faults, ExceptionGroup):
                faults = faults.exceptions[0]
            raise faults from None
        except* TimeoutError:
            calls = [call for peer, _ in self._residents.values() for call in peer.open.values()]
            lost = [call.params for call in calls if call.method != "subscriptions/listen"]
            raise Fault(f"wave {wave} never ended. Open among those who stay: {lost[-5:]}") from None

    async def _pass_by(self, way, name, count):
        if way == "stdio":  # There is only one.
            await self._work(self._residents[way][0], name, count)
            return
        async with visit(self._program, way) as peer:
            await peer.listen(toolsListChanged=True)
            await self._work(peer, name, count)
            # A session outlives its connections. One that is abandoned must be able to fall idle.
            in_session, chance = way == "HTTP session", self._random(name)
            abandoned = in_session and chance.random() < 0.5
            tools = ["steps"] * 4 + ["steps" if abandoned else "hang"] * 4
            left = [
                peer.start_tool(
                    chance.choice(self._prefixes) + tool, None, True, text=f"{name}-left-{number}"
                )
                for number, tool in enumerate(tools)
            ]
            for call in left:
                await call.progressed()
            self.tally["left behind"] += sum(not call.reply.done() for call in left)
            peer.vanish()
            self.tally["disconnects"] += 1
            if in_session and not abandoned:
                await peer.delete()

    async def _work(self, peer, name, count):
        async def caller():
            for number, (kind, prefix, revision) in plan:
                await self._call(peer, kind, prefix, revision, f"{name}-{number}")

        chance = self._random(name)
        kinds = chance.choices(list(KINDS), list(KINDS.values()), k=count)
        prefixes = chance.choices(self._prefixes, self._weights, k=count)
        plan = enumerate(zip(kinds, prefixes, chance.choices(peer.revisions, k=count), strict=True))
        async with asyncio.TaskGroup() as group:
            for _ in range(16 if isinstance(peer, OnHttp) else self._in_flight):
                group.create_task(caller())

    async def _call(self, peer, kind, prefix, revision, text):
        tool = {"cancel": "hang", "race": "steps", "resume": "steps"}.get(kind, kind)
        started_at = time.monotonic()
        call = peer.start_tool(prefix + tool, revision, tool in ("hang", "steps"), text=text)
        if kind in ("cancel", "resume"):
            await call.progressed()
        elif kind == "race":
            await asyncio.sleep(0.001)
        if kind in ("cancel", "race"):
            peer.cancel(call)
        elif kind == "resume" and isinstance(peer, OnHttp) and peer.session and not call.reply.done():
            peer.resume(call)
            self.tally["resumed streams"] += 1
        reply = await call.reply
        if reply is None:
            self.tally["cancelled"] += 1
        elif "result" in reply and text_of(reply) == text:
            steps = [report["progress"] for report in call.reports]
            if tool == "steps" and (steps[-1:] != [3] or steps != sorted(set(steps))):
                raise Fault(f"the call {text} had the progress {steps}")
            self.tally["results"] += 1
            self.tally["list changes"] += tool == "change"
        else:
            excused = text_of(reply).startswith(f"The backend {prefix[:-2]} failed")
            require(excused and started_at < self._back_at.get(prefix, 0), f"{call.params} got {reply}")
            self.tally["failed in a restart"] += 1

    async def _restart(self, name):
        """The gateway's stdio and its HTTP each have subprocesses of their own."""
        prefix, program = f"{name}__", self._backends[name]
        fronts = [self._residents[way][0] for way in ("stdio", "WebSocket")]
        pids = {(await self._census(peer, prefix))["pid"] for peer in fronts}
        self._back_at[prefix] = math.inf
        if program is None:
            require(pids <= set(self._program.children()), f"{name} is no child of the gateway")
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
        else:
            program.kill()
            await program.start()

        async def is_back():
            found = [await self._census(peer, prefix) for peer in fronts]
            return all(census and census["pid"] not in pids for census in found)

        await until(is_back, lambda: f"the backend {name} did not come back")
        self._back_at[prefix] = time.monotonic()
        self.tally["restarts"] += len(pids)

    async def _audit(self):
        """Between waves, no handler is still running, and every client's list is the true one."""
        trouble = []
        for peer, _ in self._residents.values():
            if isinstance(peer, OnHttp):
                peer.close_idle()

        async def is_true():
            trouble.clear()
            for way, (peer, lists) in self._residents.items():
                found = {prefix: await self._census(peer, prefix) for prefix in self._prefixes}
                require(all(found.values()) and not peer.faults, peer.faults[:3] or f"no census: {found}")
                truth = {prefix + name for prefix, census in found.items() for name in census["extras"]}
                if any(names != truth for names in lists.names.values()):
                    trouble.append(f"on {way} the lists are {lists.names}, and not {truth}")
                if any(census["hanging"] for census in found.values()):
                    trouble.append(f"handlers of cancelled calls still run: {found}")
            return not trouble

        await until(is_true, lambda: trouble[0])

    async def _census(self, peer, prefix):
        reply = await peer.start_tool(prefix + "census").reply
        return json.loads(text_of(reply)) if "result" in reply else None

    def _random(self, name):
        return random.Random(f"{self._seed} {name}")


async def soak(calls, seed, backend="asyncio", gateway=False):
    async with contextlib.AsyncExitStack() as stack:
        backends = entries = None
        if gateway:
            backends, entries = {}, {}
            for name, revision in zip(BACKENDS, (OLD, NEW, OLD, NEW), strict=True):
                options = {"revisions": [revision], "limits": LIMITS}
                if name in ("old", "new"):
                    backends[name], entries[name] = None, as_backend(command(**options))
                else:
                    backends[name] = await stack.enter_async_context(Program(stdio=False, **options))
                    entries[name] = {"url": f"http://{HOST}:{backends[name].port}/mcp"}
        program = await stack.enter_async_context(Program(backend=backend, limits=LIMITS, backends=entries))
        # On threads, with hundreds of calls in flight, the heap takes long to settle.
        load = Load(program, seed, 32 if backend == "threads" else 256, backends)
        shape = flatness.judge(await load.run(calls))
    require(load.tally["results"] > 0.9 * calls, f"too few calls got a result: {load.tally}")
    return f"{', '.join(f'{count:,} {what}' for what, count in load.tally.most_common())}; {shape}"
