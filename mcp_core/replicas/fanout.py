"""A change on one replica reaches the clients of all.

Changes go on the bus as they happen, not after the debounce. Each replica then debounces the others' changes
together with its own, so the same change made everywhere is still one notice.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..machine.agenda import Timer
from ..wire.codec import Object

if TYPE_CHECKING:
    from ..server.views import Items
    from .cluster import Cluster

_ITEMS = 100
"""The most changed items in one message."""


class Fanout:
    """Publishes this replica's changes on the bus, and gives the others' changes to the announcer."""

    def __init__(self, cluster: Cluster) -> None:
        self.started = False
        self._cluster = cluster
        self._hub = cluster.hub
        self._topics: dict[str, None] = {}
        self._uris: dict[str, None] = {}
        self._items: Items = []
        self._timer = Timer(cluster.agenda, self.flush)
        self._sent_at = self._updated_at = float("-inf")
        cluster.on("changed", self._take)
        cluster.on("items", self._take_items)
        cluster.on("visibility", self._ask_rule_again)
        cluster.on("broadcast", self._take_broadcast)
        cluster.on("gap", self._assume_all_changed)
        cluster.on("elicited", lambda message: self._hub.tell_elicited(message["id"]))

    @property
    def updating(self) -> bool:
        """Whether a resource update that was made on this replica may still be waiting in the debounce."""
        return self._cluster.agenda.now <= self._updated_at + self._hub.limits.max_delay

    def list_changed(self, topic: str, items: Items | None) -> None:
        if not self.started:
            return
        if items is None:
            self._topics[topic] = None
        else:
            self._items += items
        self._schedule_flush()
        if len(self._items) >= _ITEMS:
            self.flush()

    def resource_updated(self, uri: str) -> None:
        self._uris[uri], self._updated_at = None, self._cluster.agenda.now
        self._schedule_flush()
        if len(self._uris) >= self._hub.limits.subscriptions:
            self.flush()

    def flush(self) -> None:
        self._timer.stop()
        if self._items:
            self._sent_at, items, self._items = self._cluster.agenda.now, self._items, []
            self._cluster.tell("items", items=items)
        if self._topics or self._uris:
            self._sent_at = self._cluster.agenda.now
            self._cluster.tell("changed", topics=list(self._topics), uris=list(self._uris))
            self._topics, self._uris = {}, {}

    def close(self) -> None:
        self._timer.stop()

    def _schedule_flush(self) -> None:
        """Publish several times in each `quiet_period`, so that other replicas see a burst as one burst."""
        if not self._timer.running:
            self._timer.start_at(
                max(self._sent_at + self._hub.limits.quiet_period / 3, self._cluster.agenda.now)
            )

    def _take(self, message: Object) -> None:
        for topic in message["topics"]:
            self._hub.changed_elsewhere(topic)
        for uri in message["uris"]:
            self._hub.announcer.resource_updated(uri)

    def _assume_all_changed(self, message: Object) -> None:
        announcer = self._hub.announcer
        self._ask_rule_again(message)
        self._take({"topics": list(announcer.topics), "uris": announcer.subscribed_uris()})

    def _take_items(self, message: Object) -> None:
        hub = self._hub
        items = [(hub.kinds[kind], item) for kind, item in message["items"] if kind in hub.kinds]
        if hub.views is not None:
            hub.views.changed_elsewhere(items)
        else:
            self._take({"topics": dict.fromkeys(kind.topic for kind, _ in items), "uris": ()})

    def _take_broadcast(self, message: Object) -> None:
        about = message.get("about")
        self._hub.announcer.broadcast(message["method"], message["params"], about and (about[0], about[1]))

    def _ask_rule_again(self, message: Object) -> None:
        if self._hub.views is not None:
            self._hub.recheck_views(self._hub.views.rule)
