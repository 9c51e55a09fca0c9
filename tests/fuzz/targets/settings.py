"""A gateway's settings. They are refused with a cause, or every rule that was written is in force."""

import attrs

from mcp_adapters.gateway.document import ConfigError, parse
from mcp_adapters.gateway.settings import read_settings
from mcp_core import Limits, Principal
from mcp_core.gateway.rules import Grant
from mcp_core.text import printable
from tests.fuzz.inputs import as_json

CALLER = Principal("ci", "https://issuer", "app", "admin read", {"groups": ["dev"], "realm": {"level": 3}})
NAMES = ["git__git_log", "file:///srv/" + "a" * 200]
WORDS = [
    *(b'"%b":' % key for key in b"access rates limits audit subject scope issuer client_id claim".split()),
    *(b'"%b":' % key for key in b"allow deny calls seconds tools together arguments gateways".split()),
    *rb"* ? [!a-z] [z-a] [] {a,b} ${A} KiB GiB nan 1e400 \u001b [[gateway.access]]".split(),
]


def seeds():
    rules = [
        {"subject": "ci", "allow": ["git__*"], "deny": "git__git_reset, file:///{a,b}"},
        {"scope": ["admin"], "claim": {"groups": "dev", "realm": {"level": 3}}, "allow": "*"},
    ]
    rates = [{"client_id": "app", "calls": 30, "seconds": 0.5, "tools": "git__*", "together": True}]
    yield as_json({"gateway": {"access": rules, "rates": rates}})
    limits = {"message_bytes": "64MiB", "call_timeout": 1.5}
    yield as_json({"gateway": {"limits": limits, "audit": {"arguments": True}}})
    yield b'[[gateway.access]]\nclaim.realm.level = 3\nallow = ["*"]\n[gateway.limits]\nrounds = 2\n'


def check(data):
    try:
        document = parse(data)
        settings = read_settings({}, document)
    except ConfigError as error:
        assert printable(str(error)) == str(error)
        return
    written, policy = document["gateway"], settings.policy
    assert (policy.access is None) == ("access" not in written)
    assert len(policy.access or ()) == len(written.get("access", ()))
    assert len(policy.rates) == len(written.get("rates", ()))
    assert all(rate.calls >= 1 and rate.seconds > 0 for rate in policy.rates)
    assert settings.limits.items() <= attrs.asdict(Limits(**settings.limits)).items()
    grant = Grant(policy.access or (), CALLER)
    for _, rule in grant.rules:
        assert not any(grant.verdict([name]).allowed for name in rule.deny.texts[:20])
    for name in NAMES:
        assert not grant.verdict([name]).allowed or any(rule.allow.texts for _, rule in grant.rules)
