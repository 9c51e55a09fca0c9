"""Sends change notices: each listening client gets one for a burst of changes to what it follows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ..actions import Send
from ..errors import INVALID_PARAMS, ProtocolError
from ..limits import Limits
from ..machine.agenda import Agenda
from ..machine.budget import Budget
from ..machine.debounce import Debouncer
from ..machine.link import Link
from ..machine.shares import with_reserve
from ..principal import Principal
from ..protocol.lists import KINDS, TOPICS, Kind, ancestors
from ..protocol.meta import SUBSCRIPTION
from ..wire.codec import Object, encode
from ..wire.envelope import Id, notification, with_meta
from .registry import Mark, Registry, View

if TYPE_CHECKING:
    from .entry import Entry
    from .views import Views

_REST_PER_ITEM = 0.0001
"""Seconds between two notices of a list, for each of its items. Every notice has the whole list fetched
again, so without this a long list that keeps changing would take all the time that there is."""
_PER_URI = 320
"""Roughly what Python spends on a subscription or an update, beyond its URI."""


class Listener:
    """One receiver of change notices: a session of the handshake era, or one `subscriptions/listen`."""

    __slots__ = (
        "broadcasts",
        "holder",
        "link",
        "principal",
        "provided",
        "route",
        "subscription",
        "told",
        "updated",
        "updated_bytes",
        "uri_bytes",
        "uris",
        "view",
    )

    def __init__(self, link: Link, route: Any = None, subscription: Id | None = None) -> None:
        self.link = link
        self.route = route
        self.subscription = subscription
        self.principal: Principal | None = None
        self.holder: Principal | None = None
        """Who is charged for it. Unlike `principal`, this does not change while it holds anything."""
        self.view: View | None = None
        """Its principal's view, where there is a rule."""
        self.provided: dict[str, Entry] = {}
        """Where there is a rule, the entries that providers gave for its URIs."""
        self.broadcasts: tuple[str, ...] = ()
        """The notifications of extensions that it has asked for."""
        self.told: dict[str, Mark] = {}
        """For each topic that it follows, the state of the lists when it was last sent a notice."""
        self.uris: dict[str, None] = {}
        self.uri_bytes = 0
        self.updated: dict[str, None] = {}
        """The URIs that have changed, and for which it is still owed a notice."""
        self.updated_bytes = 0

    def send(self, method: str, params: Object, about: str | None = "", route: Any = None) -> None:
        self.deliver(_write(method, params, self.subscription), about, route)

    def deliver(self, written: tuple[Object, bytes], about: str | None = "", route: Any = None) -> None:
        """Send a notice that is already encoded.

        While output waits, notices with the same method and `about` collapse into one, unless `about` is
        None. With `route`, the notice goes on that call's stream. A listen's notices always use the listen's
        own.
        """
        message, data = written
        key = None if about is None else (message["method"], self.subscription, about)
        self.link.send(Send(message, data, route if self.subscription is None else self.route, False, key))


def _write(method: str, params: Object, subscription: Id | None) -> tuple[Object, bytes]:
    if subscription is not None:
        # Each notice of a listen names that listen (2026-07-28, basic/patterns/subscriptions).
        params = with_meta(params, {SUBSCRIPTION: subscription})
    message = notification(method, params)
    return message, encode(message)


class Announcer:
    """Knows who follows which lists and resources, debounces their changes, and sends the notices."""

    def __init__(self, agenda: Agenda, limits: Limits, registry: Registry, budget: Budget) -> None:
        self.version = 0
        """Counts changes of any kind, so that a call can tell whether one happened while it ran."""
        self.topics: dict[str, Kind] = {}
        """Those that have a notice."""
        self.views: Views | None = None
        self.on_unsubscribed: Callable[[str], None] | None = None
        self._changed_at: dict[str, int] = {}
        self._agenda = agenda
        self._limits = limits
        self._registry = registry
        self._budget = budget
        self._listeners: dict[Listener, None] = {}
        self._by_uri: dict[str, dict[Listener, None]] = {}
        self._with_updates: dict[Listener, None] = {}
        self._unread: dict[Link, int] = {}
        """For each congested link, the size of the updates that it has been given since it last caught up."""
        self._updates = Debouncer(agenda, limits, self._announce_updates)
        self._lists: dict[str, Debouncer] = {}
        for topic in TOPICS:
            self.add_topic(KINDS[topic])

    def add_topic(self, kind: Kind) -> None:
        self._changed_at.setdefault(kind.topic, 0)
        if kind.notice is not None:
            self.topics[kind.topic] = kind
            announce = functools.partial(self._announce_list, kind.topic)
            self._lists.setdefault(kind.topic, Debouncer(self._agenda, self._limits, announce))

    @property
    def pending(self) -> bool:
        """Some change is still being debounced, or waits for a client to read."""
        debouncers = (self._updates, *self._lists.values())
        return bool(self._with_updates) or any(debouncer.pending for debouncer in debouncers)

    def add(self, listener: Listener, topics: Iterable[str]) -> None:
        if self.views is not None:
            self.views.follow(listener).refresh()
        listener.told = {topic: self.mark(listener, topic) for topic in topics}
        self._listeners[listener] = None

    def mark(self, listener: Listener, topic: str) -> Mark:
        return (listener.view or self._registry).marks[topic]

    def use_views(self, views: Views) -> None:
        self.views = views
        for listener in self._listeners:
            self._follow(views, listener)

    def see_as(self, listener: Listener, principal: Principal | None) -> None:
        """The listener's client has shown this authorization. It is told if that changes its lists."""
        listener.principal = principal
        if self.views is not None and self._follow(self.views, listener) and self.views.known(listener):
            self.flush(listener)

    def recheck(self) -> None:
        """The rule's answers may have changed. Each listener whose lists then differ gets a notice."""
        self.version += 1
        for debouncer in (self._updates, *self._lists.values()) if self._listeners else ():
            debouncer.touch()

    def _follow(self, views: Views, listener: Listener) -> bool:
        before = listener.view
        views.follow(listener)
        if listener.view is before:
            return False
        for topic, told in listener.told.items():
            owed = (before or self._registry).differs_from(topic, told)
            listener.told[topic] = Mark(self.mark(listener, topic).version, -1 if owed else told.fingerprint)
        return True

    def start_afresh(self) -> None:
        """Count the changes so far as announced. For use while no client has been shown a list yet."""
        for listener in self._listeners:
            self.add(listener, list(listener.told))

    def remove(self, listener: Listener) -> None:
        self.unsubscribe(listener, *listener.uris)
        listener.told.clear()
        self._clear_updates(listener)
        self._listeners.pop(listener, None)
        self.resume(listener.link)
        if self.views is not None:
            self.views.unfollow(listener)

    def subscribe(self, listener: Listener, uris: list[str], *, reserve: bool = False) -> None:
        new = set(uris).difference(listener.uris)
        size = listener.uri_bytes + sum(map(len, new))
        limit = self._limits.subscriptions
        if len(listener.uris) + len(new) > (with_reserve(limit) if reserve else limit):
            raise ProtocolError(INVALID_PARAMS, f"Too many subscriptions: the limit subscriptions is {limit}")
        if size > (limit := self._limits.connection_bytes):
            reason = f"The subscribed URIs are too long: the limit connection_bytes is {limit}"
            raise ProtocolError(INVALID_PARAMS, reason)
        self._budget.take(size - listener.uri_bytes + _PER_URI * len(new), listener.holder)
        listener.uri_bytes = size
        for uri in uris:
            listener.uris[uri] = None
            self._by_uri.setdefault(uri, {})[listener] = None

    def unsubscribe(self, listener: Listener, *uris: str) -> None:
        held = [uri for uri in uris if uri in listener.uris]
        size = sum(map(len, held))
        listener.uri_bytes -= size
        self._budget.give_back(size + _PER_URI * len(held), listener.holder)
        for uri in held:
            del listener.uris[uri], self._by_uri[uri][listener]
            listener.provided.pop(uri, None)
            if not self._by_uri[uri]:
                del self._by_uri[uri]
                if self.on_unsubscribed is not None:
                    self.on_unsubscribed(uri)

    def has_subscribers(self, uri: str) -> bool:
        return uri in self._by_uri

    def broadcast(self, method: str, params: Object, about: tuple[str, Object] | None) -> None:
        for listener in [each for each in self._listeners if method in each.broadcasts]:
            send = functools.partial(listener.send, method, params, None)
            if about is None or self.views is None:
                send()
            else:
                self.views.if_visible(listener, about, send)

    def subscribed_uris(self) -> list[str]:
        return list(self._by_uri)

    def list_changed(self, topic: str) -> None:
        self.version = self._changed_at[topic] = self.version + 1
        if self._listeners and topic in self._lists:
            self._lists[topic].touch()

    def changed_since(self, version: int) -> list[str]:
        return [topic for topic, at in self._changed_at.items() if at > version]

    def resource_updated(self, uri: str) -> None:
        # A burst's notices are queued in one step, so they must fit well within what a connection may hold.
        most, most_bytes = self._limits.subscriptions, self._limits.connection_bytes // 8
        size, followed = len(uri.encode(errors="replace")), False
        # A notice may be about a sub-resource of the URI that was subscribed to (2026-07-28, schema).
        for subscribed in ancestors(uri):
            for listener in self._by_uri.get(subscribed, ()):
                if len(listener.updated) >= most or listener.updated_bytes >= most_bytes:
                    listener.updated[subscribed] = None  # Its notice stands for everything below it.
                elif uri not in listener.updated:
                    listener.updated[uri] = None
                    listener.updated_bytes += size
                self._with_updates[listener], followed = None, True
        if followed:
            self.version += 1
            self._updates.touch()

    def resume(self, link: Link) -> None:
        """Its client has caught up. Updates that waited are debounced, so that its requests get a turn."""
        if self._unread.pop(link, 0) and self._with_updates:
            self._updates.touch()

    def hurry(self, listener: Listener, route: Any) -> None:
        """Flush now. If the rule has yet to answer about a change, flush again as soon as it has."""
        if self.views is not None:
            self.views.known(listener)
        self.flush(listener, route)

    def flush(self, listener: Listener, route: Any = None) -> None:
        """Send one listener its notices now, without waiting for the debounce."""
        for topic in listener.told:
            if self._catch_up(listener, topic):
                listener.send(str(self.topics[topic].notice), {}, route=route)
        self._send_updates(listener, route)

    def close(self) -> None:
        for debouncer in (self._updates, *self._lists.values()):
            debouncer.stop()

    def _catch_up(self, listener: Listener, topic: str) -> bool:
        told, view = listener.told[topic], listener.view or self._registry
        if not view.ready:
            return False
        listener.told[topic] = view.marks[topic]
        return view.differs_from(topic, told)

    def _announce_list(self, topic: str) -> None:
        notice, views = str(self.topics[topic].notice), self.views
        written = functools.cache(functools.partial(_write, notice, {}))  # Once for each listen id.
        for listener in self._listeners if views is None else filter(views.known, list(self._listeners)):
            if topic in listener.told and self._catch_up(listener, topic):
                listener.deliver(written(listener.subscription))
        listed = self._registry.entries.items()
        self._lists[topic].rest(
            _REST_PER_ITEM * sum(len(each) for kind, each in listed if kind.topic == topic)
        )

    def _announce_updates(self) -> None:
        """Updates for a client that is far behind stay with their listener, where they are bounded."""
        for listener in list(self._with_updates):
            link, size = listener.link, listener.updated_bytes + _PER_URI * len(listener.updated)
            if self._unread.get(link, 0) < self._limits.outbox_bytes:
                self._send_updates(listener, None)
                if link.congested:
                    self._unread[link] = self._unread.get(link, 0) + size

    def _send_updates(self, listener: Listener, route: Any) -> None:
        views = self.views
        if views is not None and listener.updated and not views.known(listener):
            return
        for uri in list(listener.updated):
            if any(subscribed in listener.uris for subscribed in ancestors(uri)):
                send = functools.partial(listener.send, "notifications/resources/updated", {"uri": uri}, uri)
                if views is None or views.shows_update(listener, uri, send):
                    send(route)
        self._clear_updates(listener)

    def _clear_updates(self, listener: Listener) -> None:
        listener.updated.clear()
        listener.updated_bytes = 0
        self._with_updates.pop(listener, None)
