"""Serves the examination of hosts, and keeps its report in a file."""

import contextlib
import importlib.metadata
import logging
import pathlib
from collections.abc import AsyncIterator, Callable

import anyio

from mcp_core.doctor.host import INSTRUCTIONS, PAGE_SIZE, HostCheckServer
from mcp_core.wire.codec import Object

from ..aio.loop import Loop, Tasks
from ..app.job import Runtime
from ..server import Server

log = logging.getLogger("mcp_adapters.doctor")

_INTERVAL = 0.25


class HostDoctor(Server):
    """The server that examines hosts.

    It saves its report at each change, since a host may kill it outright.
    """

    def __init__(self, path: pathlib.Path | None, render: Callable[[Object], str]) -> None:
        version = importlib.metadata.version("mcp-sansio")
        super().__init__(
            "mcp-sansio doctor",
            version,
            instructions=INSTRUCTIONS,
            page_size=PAGE_SIZE,
            lifespan=self._keep_file,
        )
        self._checks: HostCheckServer | None = None
        self._path = path
        self._render = render
        self._written: str | None = None

    def report(self) -> Object:
        return self._checks.report() if self._checks else {"hosts": [], "violations": []}

    def _attach(self, runtime: Runtime) -> None:
        def start(now: float) -> None:
            self._checks = HostCheckServer(runtime.hub, now=now)

        runtime.submit(start)

    @contextlib.asynccontextmanager
    async def _keep_file(self) -> AsyncIterator[None]:
        async def keep() -> None:
            while self._path is not None:
                await anyio.sleep(_INTERVAL)
                self._write()

        task = Tasks(Loop()).spawn(keep)
        try:
            yield
        finally:
            task.cancel()
            self._write()

    def _write(self) -> None:
        """A process that no host has used leaves the report of an earlier one alone."""
        report = self.report()
        text = self._render(report)
        if self._path is not None and text != self._written and any(report.values()):
            self._written = text
            try:
                self._path.write_text(text, encoding="utf-8")
            except OSError as error:
                log.error("The report cannot be written to %s: %s", self._path, error.strerror)
