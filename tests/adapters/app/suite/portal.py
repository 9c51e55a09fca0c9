"""The async client behind blocking methods of the same names."""

import functools
import inspect

from mcp_adapters import ToolCall


class Blocking:
    def __init__(self, portal, target):
        self._portal, self._target = portal, target

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return functools.partial(self._call, value) if inspect.ismethod(value) else value

    def __iter__(self):
        return self

    def __next__(self):
        async def step():
            return await anext(self._target, None)

        if (event := self._portal.call(step)) is None:
            raise StopIteration
        return event

    def _call(self, method, /, *args, **kwargs):
        async def run():
            # A portal would turn some exceptions into others, or stop.
            try:
                value = method(*args, **kwargs)
                return await value if inspect.isawaitable(value) else value, None
            except Exception as error:
                return None, error

        value, error = self._portal.call(run)
        if error is not None:
            raise error
        wrap = isinstance(value, ToolCall) or hasattr(value, "__anext__")
        return Blocking(self._portal, value) if wrap else value
