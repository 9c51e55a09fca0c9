"""What a peer can do. An empty object means yes, so compare a capability with ``None``."""

from attrs import define

from .base import JSONObject, Model


@define(repr=False)
class ListCapability(Model):
    """Tools, prompts or roots, and whether changes to their list are announced."""

    list_changed: bool | None = None


@define(repr=False)
class ResourcesCapability(ListCapability):
    """Resources: whether changes to their list are announced, and whether one can be watched."""

    subscribe: bool | None = None


@define(repr=False)
class SamplingCapability(Model):
    """Sampling, and the optional parts of it that a client takes."""

    context: JSONObject | None = None
    tools: JSONObject | None = None


@define(repr=False)
class ElicitationCapability(Model):
    """The modes that a client takes. Naming neither means forms (2026-07-28, client/elicitation)."""

    form: JSONObject | None = None
    url: JSONObject | None = None


@define(repr=False)
class TasksCapability(Model):
    """Tasks in 2025-11-25. `requests` nests the parts of method names: ``{"tools": {"call": {}}}``."""

    requests: JSONObject | None = None
    list: JSONObject | None = None
    cancel: JSONObject | None = None


@define(repr=False)
class ClientCapabilities(Model):
    """The features that a client declares."""

    roots: ListCapability | None = None
    sampling: SamplingCapability | None = None
    elicitation: ElicitationCapability | None = None
    tasks: TasksCapability | None = None
    extensions: JSONObject | None = None
    experimental: JSONObject | None = None


@define(repr=False)
class ServerCapabilities(Model):
    """The features that a server declares."""

    tools: ListCapability | None = None
    prompts: ListCapability | None = None
    resources: ResourcesCapability | None = None
    completions: JSONObject | None = None
    logging: JSONObject | None = None
    tasks: TasksCapability | None = None
    extensions: JSONObject | None = None
    experimental: JSONObject | None = None
