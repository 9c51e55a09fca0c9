"""Waits that Ctrl-C can end."""

import math
import time
from collections.abc import Callable

SLICE = 0.1
"""The longest single wait. A wait on a lock ignores Ctrl-C on Windows, and `interrupt_main` everywhere."""


def wait_interruptibly(wait: Callable[[float], object], timeout: float | None = None) -> bool:
    """Repeat `wait(seconds)` until it gives something true, and say whether it did in time."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while not wait(max(0, min(SLICE, deadline - time.monotonic()))):
        if time.monotonic() >= deadline:
            return False
    return True
