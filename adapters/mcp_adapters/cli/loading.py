"""Runs a server's file, and finds the `Server` in it."""

import contextlib
import importlib
import os
import runpy
import sys
import traceback
import types
from collections.abc import Iterator, Sequence

from mcp_core.text import printable

from ..sdks.recognition import foreign_class, low_level
from ..server import Server
from .output import Failure, sentence, sole
from .takeover import not_serving, own_apps, skipped_guards, taking_over

_SPAWNED_MAIN = "__mp_main__"
"""The name under which a process that `multiprocessing` spawns runs the file of its parent's `__main__`."""


class ServerFile:
    """`FILE` or `FILE:NAME`. As under `python FILE`, it can import the modules beside it.

    A file in a package is imported as a member of it, and `folder` is then the outermost package's.
    """

    def __init__(self, spec: str) -> None:
        path, _, name = spec.rpartition(":")
        named = path and name.isidentifier() and not os.path.exists(spec)
        self.label = path if named else spec
        self.name = name if named else None
        self.path = os.path.abspath(self.label)
        self.folder = os.path.dirname(os.path.realpath(self.path))
        self._search_path = [self.folder]
        stem = os.path.splitext(os.path.basename(self.path))[0]
        # Its own name lets its neighbours import it, but must not displace a module that we rely on.
        self.module_name = stem if _is_free(stem) else _SPAWNED_MAIN
        member = _dotted_name(os.path.realpath(self.path))
        self._in_package = member is not None
        if member is not None:
            self.module_name, self.folder = member
            self._search_path.insert(0, os.path.dirname(self.folder))

    def load(self, arguments: Sequence[str] = ()) -> Server:
        """Run the file as it is now."""
        try:
            with open(self.path, "rb") as file:
                source = file.read()
        except OSError as error:
            meant = f"{self.label.replace('.', os.sep)}.py"
            hint = f"; did you mean {meant}?" if os.path.isfile(meant) else ""
            reason = (error.strerror or str(error)).lower()
            raise Failure(f"cannot read {self.label}: {reason}{hint}") from None
        self._prepare(arguments)
        try:
            with _not_running(), taking_over(not_serving):
                module = importlib.import_module(self.module_name) if self._in_package else self._run(source)
        except (Exception, SystemExit) as error:
            raise self.failure(error) from error
        return self.find(vars(module))

    def run_as_main(self, arguments: Sequence[str]) -> dict[str, object]:
        """Run it as Python would, and return its names."""
        self._prepare(arguments)
        try:
            if self._in_package:
                return runpy.run_module(self.module_name, run_name="__main__", alter_sys=True)
            self.module_name = "__main__"
            with open(self.path, "rb") as file:
                return vars(self._run(file.read()))
        except Exception as error:
            raise self.failure(error) from error

    def _prepare(self, arguments: Sequence[str]) -> None:
        sys.path[:0] = [folder for folder in self._search_path if folder not in sys.path]
        sys.argv = [self.label, *arguments]

    def _run(self, source: bytes) -> types.ModuleType:
        module = sys.modules[self.module_name] = types.ModuleType(self.module_name)
        module.__file__ = self.path
        if self.module_name == _SPAWNED_MAIN:
            sys.modules["__main__"] = module
        exec(compile(source, self.path, "exec", dont_inherit=True), vars(module))
        return module

    def owns(self, path: str) -> bool:
        """Whether this is the file, or the author's code beside or below it."""
        below = path.startswith(os.path.join(self.folder, ""))
        parts = set(path[len(self.folder) :].split(os.sep))
        library = parts & {"site-packages", "dist-packages", "mcp_core", "mcp_adapters"}
        standard = path.startswith(os.path.join(os.path.dirname(os.__file__), ""))
        return path == self.path or (below and not library and not standard)

    def sources(self) -> list[str]:
        """The file, and those of the author's modules that have been imported."""
        paths = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        return [self.path, *(path for path in paths if isinstance(path, str) and self.owns(path))]

    def places(self, error: BaseException) -> list[tuple[str, int | None]]:
        """The author's files and lines that an error passed through, outermost first."""
        found: list[tuple[str, int | None]] = [
            (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        if isinstance(error, SyntaxError) and error.filename:
            found.append((error.filename, error.lineno))
        return [place for place in found if self.owns(place[0])]

    def failure(self, error: BaseException) -> Failure:
        error = sole(error)
        what = sentence(error) + sdk_advice(error)
        if isinstance(error, SyntaxError):
            what = f"{type(error).__name__}: {printable(str(error.msg))}"
        if not (places := self.places(error)):
            return Failure(what)
        path, line = places[-1]
        where = self.label if path == self.path else os.path.relpath(path, self.folder)
        return Failure(f"{where}, line {line}: {what}")

    def find(self, names: dict[str, object]) -> Server:
        server = self._choose(names)
        if isinstance(server, Server):
            return server
        from ..sdks.server import adopt

        adopted = adopt(server)
        adopted.obstacles += own_apps(self.sources()) + skipped_guards(self.path)
        return adopted

    def _choose(self, names: dict[str, object]) -> object:
        servers: dict[str, object] = {name: one for name, one in names.items() if isinstance(one, Server)}
        if not servers or self.name is not None:  # Beside a `Server`, another SDK's is there to be mounted.
            foreign = {name: one for name, one in names.items() if foreign_class(one)}
            outer = {id(low_level(one)): one for one in foreign.values() if low_level(one) is not one}
            servers |= {name: outer.get(id(one), one) for name, one in foreign.items()}
        listed = ", ".join(servers)
        if self.name in servers:
            return servers[self.name]
        if self.name in names:
            raise Failure(f"{self.label}:{self.name} is a {type(names[self.name]).__name__}, not a Server")
        if self.name is not None:
            known = f"; its servers are: {listed}" if servers else ""
            raise Failure(f"{self.label} has nothing named {self.name}{known}")
        if not servers:
            raise Failure(
                f'{self.label} has no Server at its top level, such as server = mcp_adapters.Server("name"), '
                'outside any function and any `if __name__ == "__main__"`. If it builds a server of the '
                f"official SDK or FastMCP in a function, use: mcp-sansio run -- {self.label}"
            )
        if len(set(servers.values())) > 1:
            example = f"{self.label}:{next(iter(servers))}"
            raise Failure(f"{self.label} has several servers ({listed}); name one, as in {example}")
        return next(iter(servers.values()))


def sdk_advice(error: BaseException) -> str:
    """Many servers of the SDK 1.x allow any later version, and so get one that breaks them."""
    if isinstance(error, ImportError):
        module = error.name or ""
    else:
        module = type(error.obj).__module__ if isinstance(error, AttributeError) else ""
    if module.partition(".")[0] != "mcp" or "mcp.server.mcpserver" not in sys.modules:
        return ""
    return "" if "mcp<2" in str(error) else "; if it is written for the SDK 1.x, run: pip install 'mcp<2'"


def _is_free(name: str) -> bool:
    return name not in sys.modules and name not in sys.stdlib_module_names and "." not in name


def _dotted_name(path: str) -> tuple[str, str] | None:
    """The name under which a file in a package is imported, and the folder of the outermost package."""
    folder, file = os.path.split(path)
    stem, suffix = os.path.splitext(file)
    names, top = [] if stem == "__init__" else [stem], None
    while (name := os.path.basename(folder)).isidentifier() and os.path.isfile(f"{folder}/__init__.py"):
        names.insert(0, name)
        top, folder = folder, os.path.dirname(folder)
    if top is None or suffix != ".py" or "." in stem or not _is_free(names[0]):
        return None
    return ".".join(names), top


@contextlib.contextmanager
def _not_running() -> Iterator[None]:
    """A file that ends in a bare `server.run()` would otherwise serve at once, and ignore our options."""
    run = Server.run
    Server.run = lambda *args, **kwargs: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        Server.run = run  # type: ignore[method-assign]
