"""Subscribing to notifications of changes."""

from attrs import Factory, define

from .base import Model
from .common import Params


@define(repr=False)
class SubscriptionFilter(Model):
    """The notifications that a listen asks for, or is granted. `task_ids` comes from SEP-2663."""

    tools_list_changed: bool | None = None
    prompts_list_changed: bool | None = None
    resources_list_changed: bool | None = None
    resource_subscriptions: list[str] | None = None
    task_ids: list[str] | None = None


@define(repr=False)
class SubscriptionParams(Params):
    """The parameters of `subscriptions/listen` and of its acknowledgement."""

    notifications: SubscriptionFilter = Factory(SubscriptionFilter)


@define(repr=False)
class ResourceParams(Params):
    """The parameters of `resources/subscribe`, `resources/unsubscribe` and the notice of an update."""

    uri: str
