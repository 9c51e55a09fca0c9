"""A server asks the user to fill in a form, or to visit a page."""

from typing import Literal

from attrs import define

from .augmented import TaskAugmentedRequestParams
from .base import JSONObject, ModelError
from .common import Params, Result


@define(repr=False)
class ElicitRequestParams(TaskAugmentedRequestParams):
    """A form has a `requested_schema`, and may leave `mode` out. A page has `mode="url"` and a `url`."""

    message: str
    mode: Literal["form", "url"] | None = None
    requested_schema: JSONObject | None = None
    url: str | None = None
    elicitation_id: str | None = None

    def _after_read(self) -> None:
        # No mode means a form (2026-07-28, client/elicitation), so an unknown one must not read as absent.
        if self.mode is None and "mode" in self.extra:
            raise ModelError("expected 'form' or 'url'", ("mode",))
        if self.mode == "url" and self.url is None:
            raise ModelError("expected str in URL mode", ("url",))
        if self.mode != "url" and self.requested_schema is None:
            raise ModelError("expected dict in form mode", ("requestedSchema",))

    def _after_write(self, wire: JSONObject) -> None:
        self._after_read()


@define(repr=False)
class ElicitResult(Result):
    """The user's answer. Only an accepted form has `content`."""

    action: Literal["accept", "decline", "cancel"]
    content: JSONObject | None = None


@define(repr=False)
class ElicitationCompleteNotificationParams(Params):
    """Says that the user has finished with the page of a URL elicitation."""

    elicitation_id: str
