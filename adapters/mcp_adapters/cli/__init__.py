"""The `mcp-sansio` command."""

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn


def main(args: Sequence[str] | None = None) -> NoReturn:
    try:
        # Our modules stay for good, so the collector is spared searching them, now and at every later round.
        gc.disable()
        from .group import run  # Importing is most of a short command's life, so Ctrl-C often lands here.

        gc.freeze()
        gc.enable()
        status = run(args)
    except KeyboardInterrupt:
        sys.exit("Error: interrupted")
    sys.exit(status)
