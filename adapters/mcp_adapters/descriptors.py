"""The limit on open descriptors: raised for a server, restored for its backends, and kept from clients."""

import contextlib
import errno
import functools
import os
import socket
import sys
from collections.abc import Callable

from .forks import close_in_forks, no_fork

_SPARE = 256
"""Descriptors that clients cannot take, for logs, the store, backends and whatever handlers open."""
_FOR_SELECT = range(1024 - _SPARE, 1024)
"""`select` fails on a descriptor of 1,024 or more, so connections leave some lower ones free."""
_MACOS_MOST = 10_240

restore_limit: Callable[[], None] | None = None
"""Once the limit has been raised, this puts it back. It is for a child to call."""

if sys.platform == "win32":

    def raise_limit(connections: int) -> None:
        """Windows has no such limit."""

    def accept(listener: socket.socket) -> socket.socket:
        return listener.accept()[0]

else:
    import fcntl
    import resource

    def raise_limit(connections: int) -> None:
        """Make room for this many clients and as many connections of our own, if the hard limit allows.

        It goes no higher, since a handler may start a program that closes every possible descriptor in turn.
        """
        global restore_limit
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = min(2 * connections + 2048, sys.maxsize if hard == resource.RLIM_INFINITY else hard)
        for wanted in (most, min(most, _MACOS_MOST)):  # macOS has a ceiling below its hard limit.
            if soft != resource.RLIM_INFINITY and soft < wanted:
                with contextlib.suppress(OSError, ValueError):
                    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                    restore = functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
                    restore_limit = restore_limit or restore
                    return

    def accept(listener: socket.socket) -> socket.socket:
        """Take a non-blocking listener's next connection. If room is short, it waits and this raises."""
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        with no_fork:
            number, floor = _first_free(listener, 0), 0
            if number in _FOR_SELECT and limit >= 2 * _FOR_SELECT.stop:
                floor = _FOR_SELECT.stop
                number = _first_free(listener, floor)
            if limit != resource.RLIM_INFINITY and number >= limit - min(_SPARE, limit // 4):
                raise OSError(errno.EMFILE, f"Too many open files: the limit is {limit} (ulimit -n)")
            connection = listener.accept()[0]
            if floor:
                with connection as low:
                    connection = socket.socket(fileno=fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, floor))
            return close_in_forks(connection)

    def _first_free(any_open: socket.socket, floor: int) -> int:
        number = fcntl.fcntl(any_open, fcntl.F_DUPFD_CLOEXEC, floor)
        os.close(number)
        return number
