"""What a forked child gives up, so that a handler can fork as a script does.

A fork copies the server's signal handlers and descriptors, but nothing runs there to serve them. The child
would ignore SIGTERM, or pass it to the server through the event loop's wake-up descriptor, and a connection
would stay open for as long as the child lived.
"""

import contextlib
import os
import signal
import sys
import threading
import traceback
import weakref
from typing import IO, TYPE_CHECKING, NoReturn, TypeVar

if TYPE_CHECKING:
    import socket

_File = TypeVar("_File", bound="socket.socket | IO[bytes]")

no_fork = threading.RLock()
"""Held between opening a descriptor and `close_in_forks`. Take no other lock under it."""

_files: "weakref.WeakSet[socket.socket | IO[bytes]]" = weakref.WeakSet()
_descriptors: list[int] = []
_handlers: dict[int, object] = {}
_forking = threading.local()


def close_in_forks(file: _File) -> _File:
    with no_fork:
        _files.add(file)
    return file


def blank_in_forks(*descriptors: int) -> None:
    """For descriptors that are never closed. In a forked child they lead to the null device."""
    _descriptors.extend(descriptors)


def reset_in_forks(number: int) -> None:
    """The handler that this signal has now is the server's, so a forked child gets Python's default."""
    _handlers[number] = signal.getsignal(number)


def exit_fork(error: BaseException) -> NoReturn:
    """End a forked child whose handler has raised or exited, before it goes on as a second server."""
    status = (
        (error.code or 0) if isinstance(error, SystemExit) else "".join(traceback.format_exception(error))
    )
    try:
        if not isinstance(status, int):
            print(status, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status if isinstance(status, int) else 1)


if sys.platform != "win32":

    def _before() -> None:
        # A signal that comes before the child has reset its handlers must wait until it has.
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, list(_handlers))
        no_fork.acquire()

    def _after() -> None:
        no_fork.release()
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)

    def _in_child() -> None:
        try:
            for number, handler in _handlers.items():
                if signal.getsignal(number) is handler:
                    signal.signal(
                        number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
                    )
                    signal.set_wakeup_fd(-1)
            _handlers.clear()
            for file in list(_files):
                with contextlib.suppress(OSError, ValueError):  # It is closed already.
                    if file.fileno() > 2:  # `subprocess` has just given the first three their new meaning.
                        file.close()
            while _descriptors:
                with open(os.devnull, "r+b", buffering=0) as null:
                    os.dup2(null.fileno(), _descriptors.pop(), inheritable=False)
        finally:
            _after()

    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_in_child)
