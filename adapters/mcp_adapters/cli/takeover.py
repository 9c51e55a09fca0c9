"""Steps in where a program written for another SDK would start to serve.

The SDK's entry points are wrapped as they are imported, so a program that uses none pays nothing. Outside
`taking_over`, the wrappers do what the originals did.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import gc
import importlib.machinery
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

from ..sdks.recognition import (
    APP_BUILDERS,
    CLASSES,
    HTTP_RUNNERS,
    LOW_LEVEL,
    foreign_class,
    low_level,
)
from .output import Failure

if TYPE_CHECKING:
    from ..sdks.server import SdkServer

Serve: TypeAlias = "Callable[[SdkServer, bool], Awaitable[None]]"
"""Takes the server, and whether its program chose stdio."""

_OWN_APP = (
    *APP_BUILDERS,
    "StreamableHTTPSessionManager",
    "StreamableHTTPServerTransport",
    "SseServerTransport",
)
_GUARDS = ("middleware", "uvicorn_config")
"""The arguments by which FastMCP's `run` puts something of the program's own in front of the server."""
_LATE_GUARDS = ("auth", "_token_verifier", "add_middleware", "middleware")
_OWN_STREAMS = (
    "the program handles the messages on stdio itself, and we would go round that code; "
    "mcp-sansio gateway can serve it as it is"
)
_serve: Serve | None = None
_failures: list[Exception] = []
"""What went wrong on our side of the program, which may catch it and say something else, or nothing."""


class _Stdio:
    """Stands for the streams of standard input and output, which the program may only pass on."""

    def __getattr__(self, name: str) -> Any:
        raise _noted(Failure(_OWN_STREAMS))

    def __aiter__(self) -> Any:
        raise _noted(Failure(_OWN_STREAMS))


_STDIO = _Stdio()


@contextlib.contextmanager
def taking_over(serve: Serve | None) -> Iterator[None]:
    """Within the body, `serve` runs in the place of the SDK's own serving. With None, nothing does."""
    global _serve
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        for name in _WRAPPERS.keys() & sys.modules.keys():
            _WRAPPERS[name](sys.modules[name])
    before, _serve = _serve, serve
    try:
        yield
    finally:
        _serve = before
        if _failures and before is None:
            first, _failures[:] = _failures[0], []
            raise first from None


async def not_serving(server: SdkServer, on_stdio: bool) -> None:
    """For `taking_over`, while a file is only being loaded."""


def own_apps(paths: Iterable[str]) -> list[str]:
    """Where these files build an ASGI app of their own. That code may never run under us, so it is read."""
    found = []
    for path in paths:
        with contextlib.suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
            for node in ast.walk(ast.parse(file.read())):
                name = getattr(node, "attr", None) or getattr(node, "id", None)
                if isinstance(node, ast.Call) and getattr(node.func, "attr", "").startswith("run"):
                    name = next((given.arg for given in node.keywords if given.arg in _GUARDS), None)
                elif name not in _OWN_APP:
                    continue
                if name is not None:
                    place = f"{path}, line {getattr(node, 'lineno', 0)}"
                    found.append(f"it may wrap its own ASGI app ({name} in {place})")
    return found[:1]


def skipped_guards(path: str) -> list[str]:
    """Where a file's `main`, which `serve` does not run, sets authorization or adds middleware."""
    with open(path, "rb") as file:
        statements = ast.parse(file.read()).body
    return [
        f"its main program uses {node.attr} at line {node.lineno}, and only mcp-sansio run runs that"
        for part in statements
        if getattr(part, "name", "") == "main"
        or (isinstance(part, ast.If) and "__main__" in ast.dump(part.test))
        for node in ast.walk(part)
        if isinstance(node, ast.Attribute) and node.attr in _LATE_GUARDS
    ][:1]


def _adopt(server: Any, options: Any, arguments: dict[str, Any]) -> SdkServer:
    from ..sdks.server import adopt

    adopted = adopt(server, options)
    adopted.obstacles += [f"it runs with its own {name}" for name in _GUARDS if arguments.get(name)]
    return adopted


async def _take(server: Any, options: Any, arguments: dict[str, Any], *, on_stdio: bool) -> None:
    assert _serve is not None
    try:
        await _serve(_adopt(server, options, arguments), on_stdio)
    except Exception as error:
        _noted(error)
        raise


def _noted(error: Exception) -> Exception:
    _failures.append(error)
    return error


def _wrap_stdio(module: Any) -> None:
    original = module.stdio_server

    @contextlib.asynccontextmanager
    async def stand_in() -> AsyncIterator[tuple[object, object]]:
        yield _STDIO, _STDIO

    module.stdio_server = lambda *args, **options: stand_in() if _serve else original(*args, **options)


def _wrap_low_level(module: Any) -> None:
    original = module.Server.run

    @functools.wraps(original)
    async def run(
        self: Any, read_stream: Any, write_stream: Any, initialization_options: Any, *args: Any, **more: Any
    ) -> Any:
        if read_stream is not _STDIO or _serve is None:
            return await original(self, read_stream, write_stream, initialization_options, *args, **more)
        if write_stream is not _STDIO:
            raise _noted(Failure(_OWN_STREAMS))
        # A subclass may have come this way, and only the outer object knows of its authorization.
        outer = tuple(filter(None, (_loaded_class(name) for name in CLASSES if name != LOW_LEVEL)))
        owners = (one for one in gc.get_objects() if issubclass(type(one), outer) and low_level(one) is self)
        await _take(next(owners, self), initialization_options, {}, on_stdio=True)

    module.Server.run = run


def _loaded_class(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(sys.modules.get(module), attribute, None)


def _wrap_high_level(name: str, module: ModuleType) -> None:
    def wrapped(original: Any, on_stdio: bool) -> Any:
        @functools.wraps(original)
        async def run(self: Any, *args: Any, **options: Any) -> Any:
            if _serve is None:
                return await original(self, *args, **options)
            await _take(self, None, options, on_stdio=on_stdio)

        return run

    if (server := getattr(module, name.rpartition(".")[2], None)) is None:
        return
    start = server.run

    @functools.wraps(start)
    def run_unless_loading(self: Any, *args: Any, **options: Any) -> Any:
        if _serve is not not_serving:  # A reload runs inside an event loop, where no other can start.
            return start(self, *args, **options)
        _adopt(self, None, options)

    server.run = run_unless_loading
    for method in ("run_stdio_async", *HTTP_RUNNERS):
        if hasattr(server, method):
            setattr(server, method, wrapped(getattr(server, method), method not in HTTP_RUNNERS))


def _wrap_uvicorn(module: Any) -> None:
    original = module.Server.serve

    @functools.wraps(original)
    async def serve(*args: Any, **options: Any) -> Any:
        if _serve and any(foreign_class(one) for one in gc.get_objects()):
            reason = "the program serves an ASGI app of its own, whose protection would be lost"
            raise _noted(Failure(f"{reason}; have it choose stdio, or run it as it is"))
        return await original(*args, **options)

    module.Server.serve = serve


_WRAPPERS: dict[str, Callable[[ModuleType], None]] = {
    **{name.rpartition(".")[0]: functools.partial(_wrap_high_level, name) for name in CLASSES},
    LOW_LEVEL.rpartition(".")[0]: _wrap_low_level,
    "mcp.server.stdio": _wrap_stdio,
    "uvicorn.server": _wrap_uvicorn,
}


class _Finder:
    """Has each module of `_WRAPPERS` wrapped as soon as it has been run."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in _WRAPPERS or (spec := importlib.machinery.PathFinder.find_spec(name, path)) is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            _WRAPPERS[name](module)

        loader.exec_module = exec_module
        return spec
