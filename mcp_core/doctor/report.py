"""What an examination has found so far."""

from attrs import define, field

from ..actions import Violation
from ..text import printable
from ..wire.codec import Object
from .rules import CHECKS, NETWORK_CHECKS, OTHER, RULES
from .secrets import Secrets

_SHOWN = 5
_COUNTED = 10_000
_LONGEST = 600


@define
class _Finding:
    """The cases in which one rule was broken: the first few in full, and the hashes of all."""

    cases: list[Violation] = field(factory=list)
    seen: set[int] = field(factory=set)
    revisions: dict[str, None] = field(factory=dict)


class Report:
    """Collects the findings and the notes of all the sessions of one examination."""

    def __init__(self) -> None:
        self.secrets = Secrets()
        self.transport = "stdio"
        self.server: str | None = None
        self.revisions: dict[str, bool | None] = {}
        """Whether each one that was tried is spoken; None where the attempt shows neither."""
        self.changes: dict[str, Object] = {}
        self._findings: dict[str, _Finding] = {}
        self._notes: dict[str, tuple[str, str]] = {}

    def add(self, violation: Violation, revision: str | None) -> None:
        """Count a violation. One that is seen again, even in another session, is the same case."""
        finding = self._findings.setdefault(violation.rule, _Finding())
        if revision is not None:
            finding.revisions[revision] = None
        # Only for these two does the evidence alone tell one case from another.
        by_evidence = violation.rule in ("noise", "malformed-item")
        key = hash((violation.detail, violation.evidence if by_evidence else ""))
        if key not in finding.seen and len(finding.seen) < _COUNTED:
            finding.seen.add(key)
            if len(finding.cases) < _SHOWN:
                finding.cases.append(violation)

    def has(self, *rules: str) -> bool:
        return any(rule in self._findings for rule in rules)

    def passed(self, check: str, note: str) -> None:
        """The check was exercised. It is `ok` unless it has a finding."""
        if self._notes.get(check, ("unknown",))[0] != "ok":
            self._notes[check] = "ok", note

    def unknown(self, check: str, note: str) -> None:
        self._notes.setdefault(check, ("unknown", note))

    def to_json(self) -> Object:
        """Every string in it is one printable line, with no secret."""
        findings = [self._finding(rule, found) for rule, found in self._findings.items()]
        findings.sort(key=lambda finding: (finding["severity"], CHECKS.index(finding["check"])))
        checks = [check for check in CHECKS if self.transport != "stdio" or check not in NETWORK_CHECKS]
        return {
            "server": self.server and self._text(self.server),
            "transport": self.transport,
            "revisions": self.revisions,
            "checks": [self._check(check, findings) for check in checks],
            "changes": {
                kind: {k: list(map(self._text, v)) if type(v) is list else v for k, v in change.items()}
                for kind, change in self.changes.items()
            },
            "findings": findings,
            "faults": sum(finding["severity"] == "fault" for finding in findings),
            "warnings": sum(finding["severity"] == "warning" for finding in findings),
        }

    def _check(self, check: str, findings: list[Object]) -> Object:
        status, note = self._notes.get(check, ("unknown", "not reached"))
        if own := [finding for finding in findings if finding["check"] == check]:
            names = ", ".join(finding["id"] for finding in own)
            status, note = (
                own[0]["severity"],
                f"{names}; {note}" if check in ("notices", "revisions") else names,
            )
        return {"check": check, "status": status, "note": self._text(note.removesuffix("; not reached"))}

    def _finding(self, name: str, found: _Finding) -> Object:
        rule = RULES.get(name, OTHER)
        return {
            "id": name,
            "severity": rule.severity,
            "check": rule.check,
            "revisions": list(found.revisions),
            "count": len(found.seen),
            "cases": [
                {"detail": self._text(case.detail), "evidence": self._text(case.evidence)}
                for case in found.cases
            ],
            "rule": rule.text,
            "remedy": rule.remedy,
        }

    def _text(self, text: str) -> str:
        """A long text loses its middle, since a traceback names its cause at the end."""
        half = _LONGEST // 2
        text = text if len(text) <= _LONGEST else f"{text[:half]} … {text[-half:]}"
        return printable(self.secrets.hide(text))
