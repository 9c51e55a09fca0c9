"""Writes a recorder's lines to a file, from a thread of its own, so that no driver waits for the disk."""

import logging
import os
import re
import stat
import threading
import weakref
from collections.abc import Mapping
from typing import IO, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from mcp_core import ClientSession, Hub, Misuse
from mcp_core.text import printable
from mcp_core.trace import Recorder
from mcp_core.wire.codec import Object

log = logging.getLogger("mcp_adapters.trace")
_INTERVAL = 0.02
_CREDENTIAL = re.compile("auth|cookie|credential|key|pass|secret|session|sig|token", re.IGNORECASE)


class TraceFile:
    """The file of one trace. The first session or hub that is recorded replaces it, and later ones append."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.path.abspath(os.path.expanduser(path))
        self._recorder = Recorder()
        self._lock = threading.Lock()
        self._output: _Output | None = None
        self._thread: threading.Thread | None = None
        self._nudge = threading.Event()

    def client(self, info: Object, **options: Any) -> ClientSession:
        session = self._recorder.client(info, **options)
        self._start()
        return session

    def hub(self, info: Object, **options: Any) -> Hub:
        hub = self._recorder.hub(info, **options)
        self._start()
        return hub

    def conceal(self, url: object, named: Mapping[str, str] | None) -> None:
        """Headers and environments are never recorded, but a server may quote from them in an error."""
        pairs = list((named or {}).items())
        if isinstance(url, str) and "://" in url:
            parts = urlsplit(url.strip())
            pairs += [*parse_qsl(parts.query), ("password", unquote(parts.password or ""))]
        for name, value in pairs:
            if _CREDENTIAL.search(name):
                for secret in (value, *re.split("[ ;,]+", value), *re.findall("=([^ ;,]+)", value)):
                    self._recorder.conceal(secret)

    def flush(self) -> None:
        """Call it once a machine has closed: its trace is then whole, and the last one ends the thread."""
        with self._lock:
            thread = None if self._recorder.active else self._thread
        self._nudge.set()
        if thread is not None:
            thread.join(1)
        if self._output is not None:
            self._output.write()

    def _start(self) -> None:
        with self._lock:
            if self._output is None:
                self._output = _Output(self._path, self._recorder)
                weakref.finalize(self, self._output.close)
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._keep_writing, args=(self._output,), name="mcp-trace", daemon=True
                )
                self._thread.start()

    def _keep_writing(self, output: "_Output") -> None:
        active = True
        while active:
            self._nudge.wait(_INTERVAL)
            self._nudge.clear()
            with self._lock:
                active = self._recorder.active
                if not active:
                    self._thread = None
            output.write()


class _Output:
    """The open file of a trace."""

    def __init__(self, path: str, recorder: Recorder) -> None:
        self._path = printable(path)
        self._recorder = recorder
        self._write_lock = threading.Lock()
        """Keeps writes in order. Nothing that drives a machine ever takes it."""
        try:
            self._file = _create(path)
        except OSError as error:
            raise Misuse(f"cannot write the trace {self._path}: {_cause(error)}") from None

    def write(self) -> None:
        with self._write_lock:
            cut, data = self._recorder.cut, memoryview(self._recorder.take())
            if self._file.closed:
                return
            try:
                while data:
                    data = data[self._file.write(data) :]
            except OSError as error:
                cut = _cause(error)
            if cut is not None:
                log.warning("The trace %s stops here: %s", self._path, cut)
                self._file.close()

    def close(self) -> None:
        self.write()
        with self._write_lock:
            self._file.close()


def _create(path: str) -> IO[bytes]:
    file = open(path, "ab", 0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    try:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.chmod(file.fileno() if os.chmod in os.supports_fd else path, 0o600)
            file.truncate(0)
    except OSError:
        file.close()
        raise
    return file


def _cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
