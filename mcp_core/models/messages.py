"""Whole JSON-RPC messages, for those who read traffic. The method chooses the class of the payload."""

from typing import ClassVar, Literal, Self

from attrs import define, field

from .base import NULLABLE, JSONObject, Model, ModelError
from .common import Params, RequestId, Result
from .completion import CompleteRequestParams, CompleteResult
from .elicitation import ElicitationCompleteNotificationParams, ElicitRequestParams, ElicitResult
from .errors import Error
from .inputs import (
    CallToolRequestParams,
    GetPromptRequestParams,
    InputRequiredResult,
    ReadResourceRequestParams,
    typed,
)
from .lifecycle import DiscoverResult, InitializeRequestParams, InitializeResult
from .paging import PaginatedRequestParams
from .prompts import GetPromptResult, ListPromptsResult
from .reports import (
    CancelledNotificationParams,
    LoggingMessageNotificationParams,
    ProgressNotificationParams,
    SetLevelRequestParams,
)
from .resources import ListResourcesResult, ListResourceTemplatesResult, ReadResourceResult
from .roots import ListRootsResult
from .sampling import CreateMessageRequestParams, CreateMessageResult
from .subscriptions import ResourceParams, SubscriptionParams
from .tasks import CreateTaskResult, ListTasksResult, Task, TaskRequestParams, UpdateTaskRequestParams
from .tools import CallToolResult, ListToolsResult

#: For each method, the class of its parameters and that of its final result.
REQUESTS: dict[str, tuple[type[Model], type[Model]]] = {
    "completion/complete": (CompleteRequestParams, CompleteResult),
    "elicitation/create": (ElicitRequestParams, ElicitResult),
    "initialize": (InitializeRequestParams, InitializeResult),
    "logging/setLevel": (SetLevelRequestParams, Result),
    "ping": (Params, Result),
    "prompts/get": (GetPromptRequestParams, GetPromptResult),
    "prompts/list": (PaginatedRequestParams, ListPromptsResult),
    "resources/list": (PaginatedRequestParams, ListResourcesResult),
    "resources/read": (ReadResourceRequestParams, ReadResourceResult),
    "resources/subscribe": (ResourceParams, Result),
    "resources/templates/list": (PaginatedRequestParams, ListResourceTemplatesResult),
    "resources/unsubscribe": (ResourceParams, Result),
    "roots/list": (Params, ListRootsResult),
    "sampling/createMessage": (CreateMessageRequestParams, CreateMessageResult),
    "server/discover": (Params, DiscoverResult),
    "subscriptions/listen": (SubscriptionParams, Result),
    "tasks/cancel": (TaskRequestParams, Result),
    "tasks/get": (TaskRequestParams, Task),
    "tasks/list": (PaginatedRequestParams, ListTasksResult),
    # `tasks/result` gives the result of the request that made the task, so read it under that method.
    "tasks/result": (TaskRequestParams, Result),
    "tasks/update": (UpdateTaskRequestParams, Result),
    "tools/call": (CallToolRequestParams, CallToolResult),
    "tools/list": (PaginatedRequestParams, ListToolsResult),
}

NOTIFICATIONS: dict[str, type[Model]] = {
    "notifications/cancelled": CancelledNotificationParams,
    "notifications/elicitation/complete": ElicitationCompleteNotificationParams,
    "notifications/initialized": Params,
    "notifications/message": LoggingMessageNotificationParams,
    "notifications/progress": ProgressNotificationParams,
    "notifications/prompts/list_changed": Params,
    "notifications/resources/list_changed": Params,
    "notifications/resources/updated": ResourceParams,
    "notifications/roots/list_changed": Params,
    "notifications/subscriptions/acknowledged": SubscriptionParams,
    "notifications/tasks": Task,
    "notifications/tasks/status": Task,
    "notifications/tools/list_changed": Params,
}


@define(repr=False)
class JSONRPCRequest(Model):
    """A request. `params` is a model for the methods that we know, and plain JSON for others."""

    jsonrpc: ClassVar[Literal["2.0"]] = "2.0"
    id: RequestId
    method: str
    params: Model | JSONObject | None = None

    def _after_read(self) -> None:
        if self.method in REQUESTS:
            self.params = typed(REQUESTS[self.method][0], self.params, "params")


@define(repr=False)
class JSONRPCNotification(Model):
    """A notification. `params` is a model for the methods that we know, and plain JSON for others."""

    jsonrpc: ClassVar[Literal["2.0"]] = "2.0"
    method: str
    params: Model | JSONObject | None = None

    def _after_read(self) -> None:
        self.params = typed(NOTIFICATIONS.get(self.method), self.params, "params")


@define(repr=False)
class JSONRPCResultResponse(Model):
    """The response to a request that succeeded."""

    jsonrpc: ClassVar[Literal["2.0"]] = "2.0"
    id: RequestId
    result: Model | JSONObject

    @classmethod
    def from_wire(cls, value: object, *, method: str | None = None) -> Self:
        """A response does not say what it answers, so without its request's `method` it stays plain JSON."""
        response = super().from_wire(value)
        if method in REQUESTS and isinstance(response.result, dict):
            try:
                result = typed(_result_class(method, response.result), response.result, "result")
            except ModelError as error:
                error.within(cls.__name__)
                raise
            assert result is not None
            response.result = result
        return response


def _result_class(method: str, result: JSONObject) -> type[Model] | None:
    params, final = REQUESTS[method]
    match result.get("resultType"):
        case "input_required":
            return InputRequiredResult
        case "task":
            return Task
        # In 2025-11-25 only the shape tells that a task was made, or that a cancel gave its last state.
        case None if hasattr(params, "task") and isinstance(result.get("task"), dict):
            return CreateTaskResult
        case None if method == "tasks/cancel" and "taskId" in result:
            return Task
        case None | "complete":
            return final
        case _:
            return None


@define(repr=False)
class JSONRPCErrorResponse(Model):
    """The response to a request that failed. It has no `id` if the request's could not be read."""

    jsonrpc: ClassVar[Literal["2.0"]] = "2.0"
    error: Error
    id: RequestId | None = field(default=None, metadata=NULLABLE)
