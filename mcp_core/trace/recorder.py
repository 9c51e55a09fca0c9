"""Makes recorded machines, and holds their records until the driver takes them."""

import functools
import itertools
import threading
from typing import Any

from ..client.session import ClientSession
from ..errors import Misuse
from ..machine.agenda import Agenda
from ..server.hub import Hub
from ..wire.codec import Object, encode
from .lines import HEADER
from .machines import RecordedClient, RecordedHub
from .masks import Masks
from .tap import Tap


class Recorder:
    """One trace, of any number of machines. Each is recorded from its making to its `close`.

    Append what `take` gives to a file; any thread may call it. With more than `backlog` bytes waiting,
    the trace ends with a record that says so, and the machines carry on.
    """

    def __init__(self, *, backlog: int = 256 * 2**20) -> None:
        self.cut: str | None = None
        """Why the recording was given up, if it was."""
        self._backlog = backlog
        self._masks = Masks()
        self._numbers = itertools.count(1)
        self._taps: list[Tap] = []
        self._lock = threading.Lock()
        self._waiting = bytearray(encode(HEADER) + b"\n")

    def client(self, info: Object, **options: Any) -> ClientSession:
        """A `ClientSession`, from the same arguments."""
        link = options.get("link")
        return RecordedClient(self._tap(link.agenda if link else options.get("agenda")), info, options)

    def hub(self, info: Object, **options: Any) -> Hub:
        """A `Hub`, from the same arguments. Its sessions are recorded with it."""
        return RecordedHub(self._tap(options.get("agenda")), info, options)

    def conceal(self, secret: str) -> None:
        """From now on, write a placeholder for this, even in a payload. It needs 8 characters or more."""
        self._masks.conceal(secret, "secret")

    @property
    def active(self) -> bool:
        """Whether more records may come."""
        return self.cut is None and not all(tap.ended for tap in self._taps)

    def take(self) -> bytes:
        """The lines that have built up."""
        with self._lock:
            waiting, self._waiting = self._waiting, bytearray()
        return bytes(waiting)

    def _tap(self, agenda: Agenda | None) -> Tap:
        tap = Tap(agenda or Agenda(), self._masks, functools.partial(self._keep, next(self._numbers)))
        with self._lock:
            self._taps = [*(other for other in self._taps if not other.ended), tap]
        return tap

    def _keep(self, number: int, record: Object) -> None:
        if self.cut is not None:
            return
        try:
            line = encode({"of": number, **record})
        except Misuse as error:
            record = {"cut": f"an input could not be recorded: {error}"}
        with self._lock:
            if len(self._waiting) > self._backlog:
                record = {"cut": f"more than {self._backlog} bytes of it were waiting to be written"}
            if "cut" in record:
                self.cut, line = record["cut"], encode(record)
            self._waiting += line + b"\n"
