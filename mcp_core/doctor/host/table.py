"""The report on hosts as Markdown, which reads as well in a terminal as in a bug tracker."""

import re

from ...wire.codec import Object

_MARKUP = re.compile(r"[\\`*\[\]<>|&~!#@$]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")
_LEGEND = "Unknown means that it was not exercised, or that the wire cannot show it."


def as_markdown(report: Object) -> str:
    parts = [_table(host) for host in report["hosts"]] or ["No host has connected yet."]
    if report["violations"]:
        parts.append(
            "\n".join(["Protocol violations:", "", *(f"- {_text(v)}" for v in report["violations"])])
        )
    return "\n\n".join([*parts, _LEGEND] if report["hosts"] else parts) + "\n"


def _table(host: Object) -> str:
    rows = [("Behaviour", "Result", "Evidence")]
    rows += [(row["check"], row["result"], _text(row["evidence"])) for row in host["checks"]]
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    rows.insert(1, ("-" * first, "-" * second, "-" * 8))
    lines = [f"| {check:{first}} | {result:{second}} | {evidence} |" for check, result, evidence in rows]
    return "\n".join([f"### {_text(host['host'])}, revision {host['revision']}", "", *lines])


def _text(text: str) -> str:
    """Escape a host's text, so that it cannot make links, mentions, HTML or columns."""
    return _MARKUP.sub(r"\\\g<0>", text)
