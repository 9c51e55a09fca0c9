"""What a hub needs from the other processes, when several of them act as one server."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from ..wire.codec import Object
    from .call import ServerCall
    from .task_record import Record
    from .tasks import LiveTask, TaskHost
    from .views import Items


class Replication(Protocol):
    """The hub's view of its fellow replicas. `Cluster`, in replicas/cluster.py, implements it."""

    id: str
    """This replica's name among the others."""

    def on(self, kind: str, handler: Callable[[Object], object]) -> None:
        """Handle a kind of message from the other replicas. The kind `gap` says that some may be lost."""

    def tell(self, kind: str, /, **fields: Any) -> None:
        """Send the other replicas a message. An extension uses its identifier as the kind."""

    def filled(self) -> None:
        """The hub's lists are complete, and may now be compared with what clients saw on other replicas."""

    def list_changed(self, topic: str, items: Items | None = None) -> None:
        """A list has changed here, and the clients of other replicas may need a notice.

        With `items`, those that came or went, only the clients that may see one of them do.
        """

    def visibility_changed(self) -> None:
        """The rule's answers have changed, so the other replicas must ask theirs again too."""

    def broadcast(self, method: str, params: Object, about: tuple[str, Object] | None) -> None:
        """An extension's notification is for the listeners of every replica."""

    def resource_updated(self, uri: str) -> None:
        """A resource has changed here, and its subscribers may be on other replicas."""

    def elicitation_completed(self, elicitation_id: str) -> None:
        """The user is done at a URL, and the client that was sent there may be on another replica."""

    def make_task(self, host: TaskHost, call: ServerCall, record: Record, refusal: Object | None) -> LiveTask:
        """Make a task that runs here, and that the other replicas can read, answer and cancel."""

    def serve_remote_task(self, call: ServerCall, key: str) -> None:
        """Take over a `tasks/*` call for an unfinished task that runs on another replica."""

    def share_sessions(self, server: Any) -> Any:
        """Give an `HttpServer` its `SessionFinder`. Both types belong to the HTTP binding, a layer above."""
