"""Reserves stdin and stdout for protocol messages (2026-07-28, basic/transports/stdio)."""

import functools
import io
import os
import signal
import sys
import threading

from mcp_core import PipeServer

from .forks import blank_in_forks

_AT_A_TERMINAL = """\
Serving MCP on standard input and output, until Ctrl-C. A host is meant to run this command.
To try it yourself: mcp-sansio list "THIS COMMAND\""""


@functools.cache
def claim_stdio() -> tuple[int, int]:
    """Move stdin and stdout to private descriptors, for the rest of the process's life.

    Descriptor 0 then reads nothing and 1 writes to stderr, so neither a stray `print` nor a child process
    can touch the protocol. What `sys.stdout` has buffered but not yet written goes to stderr too.
    """
    if os.isatty(0) and sys.stderr is not None:
        print(_AT_A_TERMINAL, file=sys.stderr)
    reading, writing = os.dup(0), os.dup(1)
    blank_in_forks(reading, writing)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null if sys.stderr is None else 2, 1)
    os.close(null)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A stream that was opened on a file would ask the new descriptor for its position.
        errors = None if sys.stdout.seekable() else "backslashreplace"
        sys.stdout.reconfigure(line_buffering=True, errors=errors)
    if sys.platform == "win32":
        import msvcrt

        msvcrt.setmode(reading, os.O_BINARY)
        msvcrt.setmode(writing, os.O_BINARY)
    return reading, writing


def may_handle_sigterm() -> bool:
    """Whether we may handle SIGTERM, which we may not if the program has a handler of its own."""
    return (
        sys.platform != "win32"
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )


def terminate(channel: PipeServer, now: float) -> None:
    """On SIGTERM, finish the accepted work as at EOF.

    If that has begun already, stop at once: SIGKILL is next.
    """
    if channel.session.draining or channel.finished:
        channel.connection_lost("the server was terminated", now=now)
    else:
        channel.receive_eof(now=now)
