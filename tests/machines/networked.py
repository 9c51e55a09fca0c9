"""The same world over Streamable HTTP, legacy SSE and WebSocket, where any one connection can be lost."""

import json
import re

from mcp_core.bindings.http_client.pool import Pool
from mcp_core.bindings.http_client.websocket import WebSocketClient
from mcp_core.http import HttpClient, HttpConnection, HttpServer
from mcp_core.machine.agenda import Agenda
from tests.wire_check import Conversation

from .tap import TERMINAL
from .world import World

_MESSAGE = re.compile(r'\{"jsonrpc":')


class NetworkTap:
    """Checks the form of each message. Order is per connection, and a resumed stream repeats itself."""

    def __init__(self, network):
        self.endings = {}
        self._network = network
        self._read = {}
        self._requests = {}

    def check(self, revision, honest):
        for sender, way in (("client", "up"), ("server", "down")):
            for connection in self._network.connections:
                for message in self._messages(getattr(connection, way)):
                    self._check(revision, sender, message)

    def _check(self, revision, sender, message):
        conversation, asker = Conversation(revision), "client" if sender == "server" else "server"
        if "method" in message:
            self._requests[sender, message.get("id")] = message
        elif message.get("id") is None:
            return  # The body of an HTTP refusal.
        elif sender == "server":  # The ids of a server's questions start again with each session.
            conversation.check(asker, self._requests[asker, message["id"]])
        conversation.check(sender, message)
        task = message.get("result") or message.get("params") or {}
        if sender == "server" and task.get("status") in TERMINAL and "taskId" in task:
            assert self.endings.setdefault(task["taskId"], task["status"]) == task["status"]

    def _messages(self, stream):
        if not (pieces := stream.written[self._read.get(stream, 0) :]):
            return []
        text = b"".join(pieces).decode("latin-1")
        self._read[stream] = len(stream.written)
        return [json.JSONDecoder().raw_decode(text, found.start())[0] for found in _MESSAGE.finditer(text)]


class HttpWorld(World):
    tap_type = NetworkTap
    url = "http://localhost/mcp"
    unsure = False
    """A cancellation may have overtaken its request, or run out of attempts."""

    def wire(self):
        servers = {}

        def accept(hub):
            if hub not in servers:
                servers[hub] = HttpServer(hub)
            return HttpConnection(servers[hub])

        return {"binding": self.binding, "accept": accept}

    def binding(self):
        return HttpClient(self.url, transport=Pool(Agenda(), self.limits))

    def cannot_stop(self, call, work):
        # A task's id is lost with the exchange of a call that is given up, and then its TTL ends it.
        unheard = call.task is not None and not any(mine.task_id for mine in work.calls)
        notified = call.task is not None or not self.client.revision.stateless
        return unheard or (notified and self.unsure)

    def delay(self, way, seconds):
        self.unsure |= way == "up" and seconds > 0
        super().delay(way, seconds)

    def stall(self, way, stalled):
        self.unsure |= way == "up" and stalled
        super().stall(way, stalled)

    def refuse(self, refusing):
        self.unsure |= refusing
        super().refuse(refusing)

    def noise(self, way, data):
        """Here stray bytes would break the framing, and so end the exchange."""
        self.cut(len(data))

    def cut(self, index):
        """Drop one exchange, and leave the others."""
        if live := self.network.live:
            self.ledger.faults += 1
            live[-1 - index % len(live)].drop()


class LegacyWorld(HttpWorld):
    url = "http://localhost/sse"


class WebSocketWorld(HttpWorld):
    cannot_stop = World.cannot_stop

    def binding(self):
        return WebSocketClient("ws://localhost/mcp")
