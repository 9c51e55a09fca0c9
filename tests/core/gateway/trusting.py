"""Policies in few words, and a driver's part in pins and the audit."""

from mcp_core import Principal
from mcp_core.actions import Audited, Offered
from mcp_core.gateway import pin_file
from mcp_core.gateway.rules import AccessRule, Callers, Patterns, Policy, Rate

from .world import World

ADA, BOB = Principal("ada"), Principal("bob")


def callers(claim=None, **conditions):
    claims = tuple((name, Patterns([value])) for name, value in (claim or {}).items())
    return Callers(**{key: Patterns(value.split()) for key, value in conditions.items()}, claim=claims)


def rule(allow="", deny="", **conditions):
    return AccessRule(callers(**conditions), Patterns(allow.split()), Patterns(deny.split()))


def access(*rules):
    return Policy(access=rules)


def rate(calls, seconds, tools="*", together=False, **conditions):
    return Rate(calls, seconds, callers(**conditions), Patterns(tools.split()), together)


class TrustingWorld(World):
    """Its file of pins is bytes, so that everything passes through the format."""

    def __init__(self):
        super().__init__()
        self.file, self.writable = pin_file.dump({}), True

    @property
    def pins(self):
        return pin_file.load(self.file)

    def start(self, *specs, **options):
        super().start(*specs, **options)
        if options.get("pinned"):
            self.save(self.pins)
            self.advance(0)

    def govern(self, policy):
        self.gateway.configure([each.spec for each in self.gateway.backends.values()], policy, now=self.now)
        self.advance(1)

    def save(self, pins):
        self.file = pin_file.dump(pins)
        self.gateway.set_pins(self.pins, now=self.now)

    def withheld(self):
        return [change[:3] for change in pin_file.changes(self.pins)]

    def approve(self):
        self.save(pin_file.approve(self.pins, pin_file.changes(self.pins)))
        self.advance(1)

    def lines(self, *fields):
        return [tuple(line.record.get(field) for field in fields) for line in self.seen(Audited)]

    def take(self, action):
        super().take(action)
        if isinstance(action, Offered) and self.writable:
            self.save(pin_file.note(self.pins, action))
