"""Rounds of input: the questions that a server returns, and the requests that carry the answers."""

from collections.abc import Mapping
from typing import TypeAlias

from attrs import define, field

from .augmented import TaskMetadata
from .base import JSONObject, Model, ModelError
from .common import Params, Result
from .elicitation import ElicitRequestParams, ElicitResult
from .roots import ListRootsResult
from .sampling import CreateMessageRequestParams, CreateMessageResult


@define(repr=False)
class InputRequest(Model):
    """One question. `params` is a model for the methods that we know, and plain JSON for others."""

    method: str
    params: Model | JSONObject | None = None

    def _after_read(self) -> None:
        self.params = typed(QUESTIONS.get(self.method), self.params, "params")


QUESTIONS: Mapping[str, type[Model]] = {
    "elicitation/create": ElicitRequestParams,
    "roots/list": Params,
    "sampling/createMessage": CreateMessageRequestParams,
}


def typed(cls: type[Model] | None, value: Model | JSONObject | None, key: str) -> Model | JSONObject | None:
    """Read the member `key`, whose class only the method could tell."""
    if cls is None:
        return value
    try:
        # Absent parameters are read as empty ones, which fails for a method that requires some.
        model = cls.from_wire({} if value is None else value)
    except ModelError as error:
        raise ModelError(error.problem, (key, *error.path[1:])) from None
    return None if value is None else model


#: An answer of a kind that we do not know stays plain JSON.
InputResponse: TypeAlias = CreateMessageResult | ElicitResult | ListRootsResult | JSONObject


@define(repr=False)
class InputRequiredResult(Result):
    """A round of questions. Send the request again with answers under the same keys and `request_state`
    unchanged (2026-07-28, basic/patterns/mrtr).
    """

    input_requests: dict[str, InputRequest] | None = None
    request_state: str | None = None
    result_type: str = field(default="input_required", kw_only=True)


@define(repr=False)
class InputResponseRequestParams(Params):
    """The parameters of a request that can carry the answers to a round."""

    input_responses: dict[str, InputResponse] | None = field(default=None, kw_only=True)
    request_state: str | None = field(default=None, kw_only=True)


@define(repr=False)
class CallToolRequestParams(InputResponseRequestParams):
    """The parameters of `tools/call`."""

    name: str
    arguments: JSONObject | None = None
    task: TaskMetadata | None = field(default=None, kw_only=True)


@define(repr=False)
class GetPromptRequestParams(InputResponseRequestParams):
    """The parameters of `prompts/get`."""

    name: str
    arguments: dict[str, str] | None = None


@define(repr=False)
class ReadResourceRequestParams(InputResponseRequestParams):
    """The parameters of `resources/read`."""

    uri: str
