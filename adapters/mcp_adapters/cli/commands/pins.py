"""`mcp-sansio pins`."""

import difflib
import re
from pathlib import Path
from typing import Any

import click

from mcp_core.gateway import pin_file
from mcp_core.gateway.pin_file import Change, PinFile, digest, legible

from ...gateway.pin_store import change_pins, read_pins
from ..output import Failure, counted, one_line, remark, write

_SENTENCE_END = re.compile(r'(?:(?<=\\n)|(?<=[.!?] )|(?<=。))(?!",?$|\\n)')


@click.command("pins")
@click.argument("file", type=Path)
@click.option("--approve", "digests", multiple=True, metavar="DIGEST", help="As shown here. Repeatable.")
def command(file: Path, digests: tuple[str, ...]) -> None:
    """Show what a gateway withholds, and approve it.

    FILE is the gateway's --pins. A running gateway follows it.
    """
    if digests:
        approved: list[Change] = []

        def approve(pins: PinFile) -> PinFile:
            approved.extend(_chosen(pin_file.changes(pins), digests))
            return pin_file.approve(pins, approved)

        change_pins(file, approve)
        for change in approved:
            remark(f"Approved {_title(change)}.")
        return
    changes = pin_file.changes(read_pins(file))
    for change in changes:
        old = [] if change.old is None else _lines(change.old)
        lines = list(difflib.unified_diff(old, _lines(change.new), lineterm="", n=5))[2:]
        heading = f"{_title(change)}: {'changed' if old else 'new'}"
        write("\n".join([heading, *lines, f"To approve it: --approve {digest([change])}", "", ""]))
    if len(changes) > 1:
        write(f"To approve all {counted(len(changes), 'change')}: --approve {digest(changes)}")
    elif not changes:
        remark("Nothing is withheld.")


def _lines(item: Any) -> list[str]:
    """Long text gets a line for each sentence, so that one that was slipped in stands out."""
    lines = []
    for line in legible(item).split("\n"):
        first, *rest = _SENTENCE_END.split(line) if len(line) > 100 else [line]
        indent = " " * (len(line) - len(line.lstrip()) + 4)
        lines += [first, *(indent + sentence for sentence in rest)]
    return lines


def _chosen(changes: list[Change], digests: tuple[str, ...]) -> list[Change]:
    known = {digest(shown): shown for shown in (changes, *([change] for change in changes))}
    for given in digests:
        if given not in known:
            raise Failure(
                f"no change has the digest {one_line(given)}; look again, since it may be another now"
            )
    return [change for given in dict.fromkeys(digests) for change in known[given]]


def _title(change: Change) -> str:
    what = "instructions" if change.kind == "instructions" else f"{change.kind} {change.key}"
    return one_line(f"{change.backend}: {what}")
