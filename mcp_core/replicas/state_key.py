"""The key with which replicas seal request state. The first to start puts it in the store."""

from typing import Any

from ..actions import Load, Violation
from ..errors import ProtocolError
from ..machine.agenda import Timer
from ..server.hub import Hub
from ..server.request_state import Sealer
from ..server.storage import StoreUnavailable, read_document, write_document

_FORMAT = 1
_NAME = "state-key"
_TTL = 30 * 86_400


class StateKey:
    """Fetches the shared key, stores one if there is none, and checks it again from time to time."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._own_keys = hub.sealer.keys
        self._spare = write_document(_FORMAT, {"key": hub.entropy.take(32).hex()})
        """The key to store if the store has none: a new one at first, and later the one that was shared."""
        self._last_found: bytes | None = None
        self._timer = Timer(hub.agenda, self.fetch)
        hub.on_close.append(self._timer.stop)

    def fetch(self) -> None:
        self._hub.storage.ask(Load(_NAME, _TTL), self._found)

    def _found(self, data: Any) -> None:
        hub = self._hub
        if data is None:
            hub.storage.update(_NAME, None, lambda found: found or self._spare, _TTL, self._found)
        elif isinstance(data, ProtocolError):
            self._timer.start(hub.limits.store_retry)
        else:
            self._timer.start(hub.limits.task_lease)  # The store may lose it, and get another.
            if data != self._last_found:
                self._last_found = data
                self._use(data)

    def _use(self, data: bytes) -> None:
        try:
            key = bytes.fromhex(read_document(_FORMAT, data, "the stored state key")["key"])
            # What was sealed before the store answered stays good.
            self._hub.sealer, self._spare = Sealer([key, *self._own_keys]), data
        except (StoreUnavailable, ValueError, TypeError, KeyError) as error:
            cause = error.reason if isinstance(error, StoreUnavailable) else "the stored state key is damaged"
            detail = f"{cause}, so other replicas may refuse the request state of this one"
            self._hub.agenda.emit(Violation("store", detail))
