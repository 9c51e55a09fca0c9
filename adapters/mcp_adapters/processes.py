"""A server's subprocess: how it is found and started, and how it ends with all that it started."""

import atexit
import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence

import attrs

from mcp_core import Misuse
from mcp_core.errors import check_type

from . import descriptors
from .environment import minimal_environment
from .forks import close_in_forks

if sys.platform == "win32":
    from .windows_job import Job

    _APART = subprocess.CREATE_NO_WINDOW  # A hidden console, which the host's Ctrl-C does not reach.
else:
    from .watchdog import Watchdog

    _APART = 0

_BATCH = (".bat", ".cmd")
_PROGRAMS = (".com", ".exe", *_BATCH)


def _arguments(command: str | Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    if isinstance(command, str):
        lexer = shlex.shlex(command, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        if sys.platform == "win32":
            lexer.escape = ""  # A backslash is part of a path there.
        try:
            command = list(lexer)
        except ValueError as error:
            raise Misuse(f"the command line cannot be split into words: {str(error).lower()}") from None
    if not command:
        raise Misuse("the command is empty")
    return tuple(os.fspath(word) for word in command)


def _which_on_windows(name: str, path: str) -> str | None:
    """`shutil.which` would prefer the working directory, and take a script that Windows cannot start."""
    folders = [""] if os.path.dirname(name) else [each.strip('"') for each in path.split(os.pathsep) if each]
    suffixes = [""] if name.lower().endswith(_PROGRAMS) else _PROGRAMS
    places = (os.path.join(folder, name + suffix) for folder in folders for suffix in suffixes)
    return next(filter(os.path.isfile, places), None)


def native(text: str | os.PathLike[str]) -> str:
    """What the locale cannot spell, such as an accent in plain C, is passed to the child in UTF-8."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return os.fsdecode(os.fspath(text).encode("utf-8", "surrogateescape"))
    return os.fspath(text)


@attrs.frozen
class Command:
    """A server to run as a subprocess. No shell is involved.

    It gets a minimal environment plus `env`, so that the host's secrets stay with the host, unless
    `inherit_env` is set.
    """

    args: tuple[str, ...] = attrs.field(converter=_arguments, repr=lambda args: f"({args[0]!r}, ...)")
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    cwd: str | os.PathLike[str] | None = None
    inherit_env: bool = False

    def __attrs_post_init__(self) -> None:
        if isinstance(self.env, list | tuple | str):
            raise Misuse('a command and its arguments are one list, as in Command(["python", "server.py"])')
        check_type("env", self.env, Mapping)
        for name, value in self.env.items():
            if not isinstance(value, os.PathLike):
                check_type(f"the variable {name}", value, str)

    def environment(self) -> dict[str, str]:
        # On Windows `Path` is `PATH`, and `os.environ` has it in capitals.
        given = {name.upper() if sys.platform == "win32" else name: value for name, value in self.env.items()}
        return {**(os.environ if self.inherit_env else minimal_environment(given)), **given}

    def executable(self, path: str) -> str:
        name = os.path.expanduser(self.args[0])
        if self.cwd is not None and not os.path.isdir(self.cwd):
            raise OSError(f"the working directory {os.fspath(self.cwd)!r} does not exist")
        if os.path.dirname(name):
            name = os.path.join(self.cwd or "", name)
        found = _which_on_windows(name, path) if sys.platform == "win32" else shutil.which(name, path=path)
        if found is None and os.path.isfile(os.path.join(self.cwd or "", self.args[0])):
            raise OSError(f"{name!r} is not a program on the PATH; put its interpreter in front of it")
        if found is None and re.match(r"[\w.-]+:\d+(/|$)", self.args[0]):
            raise OSError(
                f"the command {name!r} was not found; if it is a URL, put http:// or https:// in front"
            )
        if found is None:
            where = "" if os.path.dirname(name) else f"; looked in PATH, which is {path}"
            raise OSError(f"the command {name!r} was not found{where}")
        # cmd.exe reads a batch file's arguments again, by rules that no quoting can satisfy.
        if found.lower().endswith(_BATCH) and any(c in arg for arg in self.args[1:] for c in '%"&|<>^\r\n'):
            raise OSError(
                f"{name!r} is a batch file, and an argument holds a character that cmd.exe would run"
            )
        return os.path.abspath(found)


class Child:
    """A running command in a process group of its own. Starting it raises `OSError` with a plain reason."""

    def __init__(self, command: Command) -> None:
        self.name = os.path.basename(command.args[0])
        environment = {native(name): native(value) for name, value in command.environment().items()}
        command = Command([*map(native, command.args)], cwd=command.cwd and native(command.cwd))
        pipe = subprocess.PIPE
        self._process = process = subprocess.Popen(
            [command.executable(environment.get("PATH", os.defpath)), *command.args[1:]],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            bufsize=0,
            env=environment,
            cwd=command.cwd,
            start_new_session=True,
            creationflags=_APART,
            preexec_fn=descriptors.restore_limit,
        )
        if sys.platform == "win32":
            self._job = Job(process.pid)
        else:
            self._watchdog = Watchdog(process.pid)
        assert process.stdin and process.stdout and process.stderr
        self.stdin, self.stdout, self.stderr = process.stdin, process.stdout, process.stderr
        for each in (self.stdin, self.stdout, self.stderr):
            close_in_forks(each)
        self._gone = False
        _running.add(self)

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the process itself has exited, and say whether it has."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self._process.returncode is not None

    def describe_exit(self) -> str:
        status = self._process.returncode
        if status is None:
            return f"the server ({self.name}) closed its output"
        if status >= 0:
            return f"the server ({self.name}) exited with status {status}"
        return f"the server ({self.name}) was killed by signal {-status} ({signal.strsignal(-status)})"

    def stop(self, grace: float) -> None:
        """Wait, terminate the group, wait again, and kill it (2026-07-28, basic/transports/stdio, Shutdown).

        Close the process's stdin first. This blocks.
        """
        self.wait(grace)
        if sys.platform != "win32" and self._signal(signal.SIGTERM):
            self.wait(grace)
            # Its own children got the signal too, and get a moment to exit.
            deadline = time.monotonic() + min(grace, 0.25)
            while time.monotonic() < deadline and self._signal(0):
                time.sleep(0.01)
        self.kill()
        self.wait(grace)

    def kill(self) -> None:
        if sys.platform == "win32":
            self._job.close()
            with contextlib.suppress(OSError):
                self._process.kill()  # It may have been refused a place in the job.
        else:
            self._signal(signal.SIGKILL)
            self._watchdog.close()
        self._gone = True  # Its id may now be given to another process.
        _running.discard(self)

    if sys.platform != "win32":

        def _signal(self, number: int) -> bool:
            """Signal the group, and say whether it is still there."""
            try:
                if not self._gone:
                    os.killpg(self._process.pid, number)
            except (ProcessLookupError, PermissionError):  # macOS says the latter of a group of zombies.
                self._gone = True
            return not self._gone


_running: set[Child] = set()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_running.clear)


@atexit.register
def _kill_leftovers() -> None:
    for child in list(_running):
        child.kill()
