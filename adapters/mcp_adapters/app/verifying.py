"""Calls the application's own verifiers of tokens."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any

from mcp_core import Limits, Verify

from .driver import DriverBase
from .job import Step
from .pool import ThreadGroup
from .typed import is_async


class Verifiers:
    """Runs token verifiers.

    A plain function gets a thread, and a coroutine is passed to the runtime's `await_it`.
    """

    def __init__(
        self, driver: DriverBase, limits: Limits, await_it: Callable[[Verify, Coroutine[Any, Any, Any]], None]
    ) -> None:
        self._driver = driver
        self._limits = limits
        self._await_it = await_it
        self._threads = ThreadGroup(driver.pool)

    def start(self, action: Verify) -> None:
        if is_async(action.verifier):
            self._driver.submit(self._call(action))
        # A verifier that hangs keeps its thread after the core has given up on it. Past the limit, the
        # core's timeout is the answer.
        elif len(self._threads) < self._limits.verifications:
            try:
                self._driver.offload(self._call, action, group=self._threads)
            except RuntimeError as error:
                self._driver.submit(self._step(action, error))

    def _call(self, action: Verify) -> Step:
        try:
            return self._step(action, action.verifier(action.token))
        except Exception as error:
            return self._step(action, error)

    def _step(self, action: Verify, outcome: Any) -> Step:
        if inspect.iscoroutine(outcome):
            return lambda now: self._await_it(action, outcome)
        return lambda now: action.answer(outcome, now=now)
