"""A client session's subscriptions to events."""

import json

import attrs

from mcp_core import Action, Call, CallCancelled, ClientSession, Closed, Completed, Failed, Misuse, Notified

from .declaration import ACTIVE, EVENT, EXTENSION, HEARTBEAT, MODES, TERMINATED, Object
from .subscription import EventReceived, EventsMissed, Subscription, SubscriptionEnded

__all__ = ["EventClient", "EventReceived", "EventsMissed", "Subscription", "SubscriptionEnded"]

_OURS = (ACTIVE, EVENT, HEARTBEAT, TERMINATED)


class EventClient:
    """Adds Events to a session, whose actions then include `EventReceived`. Its list is `events`."""

    def __init__(self, session: ClientSession, *, now: float) -> None:
        self.session = session
        self._owners: dict[Call, Subscription] = {}
        """The subscription that each open request is for."""
        self._subscriptions: dict[Call, Subscription] = {}
        """Every subscription, by its call `opened`."""
        session.add_extension(attrs.evolve(EXTENSION, settings={}), now=now)
        session.agenda.filters.append(self._take)

    @classmethod
    def of(cls, session: ClientSession, *, now: float) -> "EventClient":
        """The one that the session has, or else a new one."""
        owners = (getattr(each, "__self__", None) for each in session.agenda.filters)
        found = (owner for owner in owners if isinstance(owner, cls) and owner.session is session)
        return next(found, None) or cls(session, now=now)

    def subscribe(
        self,
        name: str,
        arguments: Object | None = None,
        *,
        now: float,
        cursor: str | None = None,
        max_age: float | None = None,
        mode: str | None = None,
        timeout: float | None = None,
    ) -> Subscription:
        """Start from `cursor`, or else from now. Its call `opened` ends once the server has agreed."""
        if (
            type(name) is not str
            or not isinstance(arguments, dict | None)
            or not isinstance(cursor, str | None)
        ):
            raise Misuse("a subscription takes a name, a dict of arguments, and a string for its cursor")
        if mode is not None and mode not in MODES:
            raise Misuse(f'mode is "push" or "poll", not {mode!r}')
        if max_age is not None and not 0 <= max_age < float("inf"):
            raise Misuse(f"max_age is a number of seconds, not {max_age!r}")
        params = {"name": name, "arguments": _copied(arguments or {})}
        opened = self.session.open_call(f"the subscription to {name}", now=now, timeout=timeout)
        subscription = Subscription(self.session, self._owners, opened, params, cursor, max_age, mode)
        self._subscriptions[opened] = subscription
        return subscription

    def unsubscribe(self, subscription: Subscription, *, now: float) -> None:
        self.session.agenda.now = now
        if self._subscriptions.pop(subscription.opened, None):
            subscription._stop(CallCancelled("the subscription was ended"))

    def _take(self, action: Action) -> Action | None:
        match action:
            case Notified(method, params):
                if action.call in self._owners and method.startswith("notifications/events/"):
                    self._owners[action.call]._take_notice(method, params)
                elif action.call is not None and action.call.outcome is None:
                    return action  # The application has opened a stream by itself.
                return None if method in _OURS else action
            case SubscriptionEnded(subscription):
                self._subscriptions.pop(subscription.opened, None)
            case Completed(call, outcome) | Failed(call, outcome) if call in self._owners:
                self._owners.pop(call)._take_outcome(outcome)
                return None
            case Failed(call) if call in self._subscriptions:
                self.unsubscribe(self._subscriptions[call], now=self.session.agenda.now)
            case Closed():
                for subscription in list(self._subscriptions.values()):
                    self.unsubscribe(subscription, now=self.session.agenda.now)
        return action


def _copied(arguments: Object) -> Object:
    try:
        return dict(json.loads(json.dumps(arguments, allow_nan=False)))
    except (TypeError, ValueError, RecursionError) as error:
        raise Misuse(f"a subscription's arguments are not JSON: {error}") from None
