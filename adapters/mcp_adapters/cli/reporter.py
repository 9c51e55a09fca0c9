"""What happens on the way to a result, on standard error: the server's logs, and progress."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mcp_core import Progressed
from mcp_core.text import printable

from .output import one_line, remark, sentence

if TYPE_CHECKING:
    from rich.progress import Progress

_LEVELS = {10: "debug", 20: "info", 25: "notice", 30: "warning", 40: "error", 50: "critical"}
_STDERR = "stderr: "
_GATEWAY = "mcp_adapters.gateway"


class Reporter(logging.Handler):
    """Prints logs and progress.

    Logs come from `logging`, since `client.events()` would also fetch every list.
    """

    def __init__(self, quiet: bool = False) -> None:
        super().__init__()
        self.starting = True
        self.events_shown = False
        """The command shows the client's events itself, so only the server's standard error is left."""
        self._quiet = quiet
        self._bar: Progress | None = None
        self._held: deque[str] | None = None
        self._first_words: list[str] = []
        self._repeated = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        library = logging.getLogger("mcp_adapters")
        logging.getLogger("mcp_adapters.remote").setLevel(logging.DEBUG)
        logging.getLogger(_GATEWAY).setLevel(logging.INFO)
        library.addHandler(self)
        try:
            yield
        finally:
            self.clear_progress()
            library.removeHandler(self)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Leave the terminal to a question. The latest remarks follow when it is over."""
        self.clear_progress()
        self._held = lines = deque[str](maxlen=1000)
        try:
            yield
        finally:
            self._held = None
            for line in lines:
                self.say(line)

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(record.getMessage())
        if record.name == "mcp_adapters.remote" and text.startswith(_STDERR):
            if not self._is_repeat(text):
                self.say(f"[stderr] {text.removeprefix(_STDERR)}")
        elif record.name == _GATEWAY and record.levelno < logging.WARNING:
            backend, found, line = text.partition(f": {_STDERR}")
            if found:  # Other records are about healthy backends.
                self.say(f"[stderr] {backend}: {line}")
        elif record.exc_info and record.exc_info[1]:
            self.say(f"[error] {text}: {sentence(record.exc_info[1])}")
        elif not self.events_shown or record.name == _GATEWAY:
            self.say(f"[{_LEVELS.get(record.levelno, 'info')}] {text}")

    def say(self, line: str) -> None:
        if self._held is not None:
            self._held.append(line)
        elif self._bar is not None:
            self._bar.console.print(line, soft_wrap=True)
        elif not self._quiet:
            remark(line)

    def progress(self, report: Progressed) -> None:
        """A bar at a terminal, and a line for each report anywhere else."""
        amount = "/".join(f"{n:.10g}" for n in (report.progress, report.total) if n is not None)
        message = one_line(report.message or "")
        if self._quiet or self._held is not None or sys.stderr is None or not sys.stderr.isatty():
            self.say(f"[progress] {amount} {message}".rstrip())
            return
        if self._bar is None:
            self._bar = _new_bar()
            self._bar.add_task("", total=None, amount="")
            self._bar.start()
        task = self._bar.task_ids[0]
        self._bar.update(
            task, completed=report.progress, total=report.total, description=message, amount=amount
        )
        self._bar.refresh()

    def clear_progress(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def _is_repeat(self, line: str) -> bool:
        """A server that dies when probed is started a second time, and says it all again."""
        if not self.starting:
            return False
        if self._first_words[self._repeated : self._repeated + 1] == [line]:
            self._repeated += 1
            return True
        if len(self._first_words) < 1000:
            self._first_words.append(line)
        return False


def _new_bar() -> Progress:
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
    from rich.table import Column

    from .screen import console

    screen = console(stderr=True)
    screen.width -= 3  # The terminal echoes ^C here, and a line that wrapped would not be erased.
    return Progress(
        BarColumn(min(30, screen.width // 4)),
        TextColumn("{task.fields[amount]}", markup=False),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
        console=screen,
        expand=True,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
