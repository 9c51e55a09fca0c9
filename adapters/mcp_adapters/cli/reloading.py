"""Puts edited code in the place of a running server's, while its clients stay."""

from __future__ import annotations

import contextlib
import functools
import glob
import importlib
import importlib.util
import linecache
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeAlias

from mcp_core.protocol.lists import RESOURCES

from ..app.runtime import RuntimeBase
from ..gateway import Gateway
from ..server import Backend, Server
from .loading import ServerFile
from .output import Failure, remark, sentence

if TYPE_CHECKING:
    from mcp_core.http import HttpSettings

_POLL = 0.15

_Stamps: TypeAlias = dict[str, tuple[int, ...] | None]


class Reloader:
    """Watches the file and the author's modules that it imports. Make it before the file is first loaded.

    It polls by path, which also follows an editor that saves by renaming.
    """

    def __init__(self, file: ServerFile) -> None:
        self._file = file
        self._foreign = set(sys.modules)
        self._module_count = 0
        self._loaded = _stamps([file.path])
        self._seen: _Stamps = {}
        self._broken = self._over_http = False

    def run(self, server: Server, http: str | None, settings: HttpSettings | None, backend: Backend) -> None:
        """As `Server.run`."""
        _check_reloadable(server)
        self._over_http = http is not None
        if backend == "threads":
            self._beside_threads(server, lambda: server.run(http=http, settings=settings, backend=backend))
        else:
            from ..aio.entry import run

            serve = server.serve_stdio if http is None else lambda: server.serve_http(http, settings)
            run(functools.partial(self._beside, server, serve), backend)

    async def _beside(self, server: Server, serve: Callable[[], Awaitable[None]]) -> None:
        import anyio

        from ..aio.runtime import serving

        async def watch() -> None:
            while True:
                await anyio.sleep(_POLL)
                if self._saved():
                    # On the loop's thread, as at first: what the file opens may be tied to its thread.
                    with self._reloading(runtime):
                        await runtime.replace(self._load())

        self._seen = self._look()
        async with serving(server) as runtime:
            watcher = runtime.driver.tasks.spawn(watch)
            try:
                await serve()
            finally:
                watcher.cancel()

    def _beside_threads(self, server: Server, serve: Callable[[], None]) -> None:
        from ..threads.runtime import serving

        def watch() -> None:
            while not stopped.wait(_POLL):
                if self._saved():
                    with self._reloading(runtime):
                        runtime.replace(self._load())

        self._seen, stopped = self._look(), threading.Event()
        with serving(server) as runtime:
            runtime.driver.background.spawn(watch)
            try:
                serve()
            finally:
                stopped.set()

    def _saved(self) -> bool:
        """Whether a save has finished: two polls in a row agree, and the file exists."""
        before, self._seen = self._seen, self._look()
        return self._seen == before != self._loaded and self._seen[self._file.path] is not None

    def _load(self) -> Server:
        _check_reloadable(server := self._file.load())
        if self._over_http and (obstacles := getattr(server, "obstacles", None)):
            raise Failure(f"the server would lose its protection: {obstacles[0]}")
        self._follow(self._own_modules().values())
        return server

    def _look(self) -> _Stamps:
        if len(sys.modules) != self._module_count:  # A handler may import a module at any time.
            self._module_count = len(sys.modules)
            self._follow(self._own_modules().values())
        return _stamps([*self._loaded, *(self._neighbours() if self._broken else ())])

    def _follow(self, paths: Iterable[str]) -> None:
        self._loaded |= _stamps(path for path in paths if path not in self._loaded)

    def _neighbours(self) -> list[str]:
        """Paths to watch after a failed import, since the fix may be a file that does not exist yet."""
        return glob.glob(os.path.join(glob.escape(self._file.folder), "*.py"))

    def _own_modules(self) -> dict[str, str]:
        paths = {
            name: getattr(module, "__dict__", {}).get("__file__")
            for name, module in list(sys.modules.items())
            if name not in self._foreign
        }
        return {name: path for name, path in paths.items() if isinstance(path, str) and self._file.owns(path)}

    @contextlib.contextmanager
    def _reloading(self, runtime: RuntimeBase) -> Iterator[None]:
        """The body loads the file and replaces the server. If it fails, the old modules are put back."""
        self._loaded = dict(self._seen)
        old = {name: sys.modules.pop(name) for name in self._own_modules()}
        for path in self._loaded:
            # Bytecode is trusted if the source has the same size and the same whole second.
            with contextlib.suppress(OSError):
                os.unlink(importlib.util.cache_from_source(path))
        importlib.invalidate_caches()
        linecache.clearcache()
        self._module_count = 0
        try:
            yield
        except Exception as error:
            self._broken = True
            blamed = [path for path, _ in self._file.places(error.__cause__ or error)]
            self._follow([*blamed, *self._own_modules().values(), *self._neighbours()])
            for name in self._own_modules():
                del sys.modules[name]
            sys.modules.update(old)
            reason = sentence(error if isinstance(error, Failure) else self._file.failure(error))
            remark(f"Not reloaded, so the old code keeps serving: {reason}")
            return
        self._broken = False
        used = {self._file.path, *self._own_modules().values()}
        self._loaded = {path: stamp for path, stamp in self._loaded.items() if path in used}
        for kind, uri in list(runtime.server._registrations.entries):
            if kind == RESOURCES.name:
                runtime.server.resource_updated(uri)  # New code may give new content.
        remark(f"Reloaded {self._file.label}.")


def _check_reloadable(server: Server) -> None:
    if isinstance(server, Gateway):
        raise Failure(
            "--reload replaces handlers, and a Gateway has none. Give it the path of its configuration "
            "file, whose edits apply without --reload"
        )


def _stamps(paths: Iterable[str]) -> _Stamps:
    stamps: _Stamps = {}
    for path in paths:
        try:
            status = os.stat(path)
            stamps[path] = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
        except OSError:
            stamps[path] = None
    return stamps
