"""The state diagrams of docs/states.md. `python -m tests.docs.diagrams` draws them again."""

import re

from tests.machines.tables import TABLES

from .pages import ROOT

PAGE = ROOT / "docs" / "states.md"
BLOCK = re.compile(r"^```mermaid\n%% Generated from (\S+)\n.*?^```$", re.MULTILINE | re.DOTALL)


def draw(name):
    """The first state of a table is where it starts."""
    table = TABLES[name][-1]
    lines = [f"[*] --> {_word(next(iter(table)))}"]
    for state, moves in table.items():
        for following in dict.fromkeys(moves.values()):
            events = ", ".join(event for event in moves if moves[event] == following)
            lines.append(f"{_word(state)} --> {_word(following)}: {events}")
        if not moves:
            lines.append(f"{_word(state)} --> [*]")
    return "\n    ".join([f"```mermaid\n%% Generated from {name}\nstateDiagram-v2", *lines]) + "\n```"


def redrawn():
    return BLOCK.sub(lambda found: draw(found[1]), PAGE.read_text(encoding="utf-8"))


def _word(state):
    return getattr(state, "value", state).replace(" ", "_")


if __name__ == "__main__":
    PAGE.write_text(redrawn(), encoding="utf-8")
