"""Lets the threads of a server reuse each other's freed memory."""

import contextlib
import os
import sys

_M_ARENA_MAX = -8


def share_one_arena() -> None:
    """glibc gives threads heaps of their own, and what is freed in one cannot be used by another.

    Our buffers are made on one thread and freed on the next, so each heap would grow to the size of them all.
    Python allocates under one lock anyway. This is only for a process that exists to run the server.
    """
    if sys.platform == "linux" and "MALLOC_ARENA_MAX" not in os.environ:
        with contextlib.suppress(ImportError, OSError, AttributeError):  # Other C libraries have no arenas.
            import ctypes

            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
