"""`mcp-sansio run`."""

from __future__ import annotations

import glob
import importlib.metadata
import importlib.util
import os
import runpy
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from mcp_core import McpError

from ..loading import ServerFile, sdk_advice
from ..output import Failure, remark, sentence, sole
from ..serving import ServingOptions, serving_options
from ..takeover import own_apps, taking_over

if TYPE_CHECKING:
    from ...sdks.server import SdkServer


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, metavar="-- PROGRAM [ARGUMENT]...")
@serving_options
def command(words: tuple[str, ...], serving: ServingOptions) -> None:
    """Run a program of another SDK on our core.

    It is written for the official SDK or FastMCP, and we take over when it starts to serve. PROGRAM is a
    command that is installed beside mcp-sansio, a Python file, or -m and a module. The program starts its own
    event loop, once, so --backend and --reload are only for serve.
    """
    settings = serving.begin()
    start, sources = _program(*words)
    served: list[SdkServer] = []

    async def serve(server: SdkServer, on_stdio: bool) -> None:
        served.append(server)
        serving.configure(server)
        with taking_over(None):
            if serving.http is None or settings is None:
                await server.serve_stdio()
                return
            # A program that has chosen stdio uses no app of its own, so our tokens displace no guard.
            for app in own_apps(sources()):
                if on_stdio and settings.protection is not None:
                    remark(f"Each token gives all that {server.name} offers on stdio.")
                    remark(f"No guard of its own HTTP mode applies, and {app}.")
                else:
                    server.obstacles.append(
                        f"{app}; we serve it only if it chooses stdio and you require a token"
                    )
            await server.serve_http(serving.http, settings)

    try:
        with taking_over(serve):
            start()
    except KeyboardInterrupt:
        return
    except (Exception, BaseExceptionGroup) as raised:
        error = sole(raised)
        if served or isinstance(error, McpError | click.ClickException) or not isinstance(error, Exception):
            raise error from None
        reason = sentence(error) + sdk_advice(error)
        raise Failure(f"the program failed before it began to serve: {reason}") from None
    except SystemExit as exit:
        if exit.code:
            raise
    if not served and not {"-h", "--help", "--version"} & set(words):
        raise Failure(f"{words[0]} ended without starting a server of the official SDK or FastMCP")


def _program(name: str, *arguments: str) -> tuple[Callable[[], object], Callable[[], list[str]]]:
    """A function that runs the program, and one that gives the files of its source."""
    if name == "-m":
        if not arguments:
            raise click.UsageError("-m needs the name of a module")
        module, sys.argv = arguments[0], list(arguments)
        sys.path.insert(0, os.getcwd())
        if not _package_files(module):
            raise Failure(f"there is no module {module} for {sys.executable}")
        return (
            lambda: runpy.run_module(module, run_name="__main__", alter_sys=True),
            lambda: _package_files(module),
        )
    if not name.endswith(".py"):
        for script in importlib.metadata.entry_points(group="console_scripts", name=os.path.basename(name)):
            sys.argv = [name, *arguments]
            return lambda: sys.exit(script.load()()), lambda: _package_files(script.module)  # noqa: B023
    if not os.path.isfile(name):
        raise Failure(
            f"{name} is neither a file nor a command that is installed for {sys.executable}; "
            "install it in the same environment as mcp-sansio"
        )
    file = ServerFile(name)
    return lambda: file.run_as_main(arguments), file.sources


def _package_files(module: str) -> list[str]:
    spec = importlib.util.find_spec(module.partition(".")[0])
    if spec is None or not spec.submodule_search_locations:
        return [spec.origin] if spec and spec.origin else []
    patterns = [os.path.join(glob.escape(folder), "**", "*.py") for folder in spec.submodule_search_locations]
    return [path for pattern in patterns for path in glob.glob(pattern, recursive=True)]
