"""The doctor's report on a server, for a terminal of any width."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from mcp_core.wire.codec import Object

from .output import counted

_STYLES = {"ok": "green", "fault": "bold red", "warning": "yellow", "unknown": "dim"}


def render(report: Object) -> RenderableType:
    return Group(*_parts(report))


def _parts(report: Object) -> Iterator[RenderableType]:
    yield Text.assemble((report["server"] or "The server", "bold"), f", on {report['transport']}\n")
    checks = _grid(3)
    for row in report["checks"]:
        checks.add_row(Text(row["status"], _STYLES[row["status"]]), Text(row["check"]), Text(row["note"]))
    yield checks
    for finding in report["findings"]:
        severity, where = finding["severity"], ", ".join(finding["revisions"])
        yield Text.assemble(
            "\n", (f"{severity}: {finding['id']}", _STYLES[severity]), (f" ({where})" if where else "", "dim")
        )
        yield Padding(_details(finding), (0, 0, 0, 2), expand=False)
    yield Text(f"\n{counted(report['faults'], 'fault')}, {counted(report['warnings'], 'warning')}.", "bold")


def _details(finding: Object) -> Table:
    table = _grid(2)
    rows = [
        row for case in finding["cases"] for row in (("seen", case["detail"]), ("wire", case["evidence"]))
    ]
    if more := finding["count"] - len(finding["cases"]):
        rows.append(("", f"and {more:,} more"))
    for label, text in (*rows, ("rule", finding["rule"]), ("remedy", finding["remedy"])):
        table.add_row(Text(label, "dim"), Text(text, "cyan" if label == "wire" else ""))
    return table


def _grid(columns: int) -> Table:
    table = Table.grid(padding=(0, 2))
    for _ in range(columns - 1):
        table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    return table
