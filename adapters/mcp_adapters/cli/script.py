"""Runs a Python file that was given as a TARGET: `python -m mcp_adapters.cli.script FILE [ARGUMENT...]`.

The file runs as the main program, whichever library it uses. A `Server` of ours is served on stdio, whether
the file would serve it over HTTP or not at all.
"""

import sys
from typing import Any

from ..server import Server
from ..stdio import claim_stdio
from .loading import ServerFile
from .output import Failure


def main(spec: str, *arguments: str) -> None:
    run = Server.run

    def on_stdio(server: Server, **options: Any) -> None:
        run(server, backend=options.get("backend", "asyncio"))

    Server.run = on_stdio  # type: ignore[method-assign,assignment]
    file = ServerFile(spec)
    if file.name is not None:
        claim_stdio()
        file.load(arguments).run()
        return
    names = file.run_as_main(arguments)
    has_served = claim_stdio.cache_info().currsize
    if not has_served and any(isinstance(value, Server) for value in names.values()):
        file.find(names).run()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Failure as failure:
        sys.exit(str(failure))
