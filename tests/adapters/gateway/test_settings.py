"""The key `gateway`, in either file and any ordinary form, and the commands around it."""

import json

import anyio
import pytest

from mcp_adapters import Client, Gateway, Limits
from mcp_adapters.gateway import ConfigError
from mcp_adapters.gateway.document import parse
from mcp_adapters.gateway.settings import read_settings
from mcp_adapters.gateway.source import Source
from mcp_core import RemoteError
from tests.adapters.cli.commands import CLI, run

from .running import backend, until, wait_for

CLEAN = {
    "access": [
        {"subject": "1234", "allow": ["git__*", "notes://{a,b}"], "deny": ["git__reset"]},
        {"scope": ["admin"], "claim": {"realm.verified": True}, "allow": ["*"]},
    ],
    "rates": [{"tools": ["git__*"], "calls": 10, "seconds": 0.5, "together": True}],
    "limits": {"backend_calls": 7, "message_bytes": 2**20},
    "audit": {"arguments": True},
}
JSON = json.dumps({"gateway": CLEAN}, indent=2)
LOOSE = """// The team's rules.
{"$schema": "x", "gateway": {
  "audit": {"arguments": "true"}, /* for now */
  "limits": {"message_bytes": "1 MiB", "backend_calls": 7.0,},
  "rates": [{"tools": "git__*", "calls": "10", "seconds": 5e-1, "together": true},],
  "access": [
    {"subject": 1234, "allow": "git__*, notes://{a,b}", "deny": " git__reset"},
    {"scope": "admin", "claim": {"realm": {"verified": "true"}}, "allow": "*"},
  ],
}}"""
TOML = """# The team's rules.
[gateway]
limits = { backend_calls = 7, message_bytes = 1_048_576 }
audit.arguments = true

[[gateway.access]]
subject = 1234
allow = ['git__*', "notes://{a,b}"]
deny = ["git__reset",]

[[gateway.access]]
scope = "admin"
claim.realm.verified = true
allow = ["*"]

[[gateway.rates]]
tools = ["git__*"]
calls = 10
seconds = 0.5
together = true
"""


@pytest.mark.parametrize("text", [JSON, LOOSE, TOML], ids=["json", "loose", "toml"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_ordinary_variant_reads_as_the_clean_file(text, encoding, newline):
    document, clean = parse(text.replace("\n", newline).encode(encoding)), read_settings({"gateway": CLEAN})
    assert read_settings(document) == read_settings({}, document) == clean
    assert clean.policy.access[0].allow.texts == ("git__*", "notes://{a,b}")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('"gateway": {"acess": []}', '"acess", which is unknown'),
        ('"gateway": null', "must be an object"),
        ('"gateway": {}, "gateway": {}', "given twice"),
        ('"Gateway": {"access": []}', 'must be spelled "gateway"'),
        ('"access": [{"allow": "*"}]', 'belongs inside "gateway"'),
        ('"gateway": {"access": null}', "must be a list of rules"),
        ('"gateway": {"access": [{"subjet": "a", "allow": "*"}]}', 'rule 1 of "access" has "subjet"'),
        ('"gateway": {"access": [{"subject": null, "allow": "*"}]}', "must be a string"),
        ('"gateway": {"access": [{"subject": "", "allow": "*"}]}', "must be a string"),
        ('"gateway": {"access": [{"subject": "${WHO}", "deny": "*"}]}', "holds a variable"),
        ('"gateway": {"access": [{"claim": {}, "allow": "*"}]}', "is empty"),
        ('"gateway": {"access": [{"scope": "a b", "deny": "*"}]}', "no spaces"),
        ('"gateway": {"access": [{"subject": "a"}]}', 'needs "allow" or "deny"'),
        ('"gateway": {"access": [{"deny": "a", "deny": "b"}]}', '"deny" twice'),
        ('"gateway": {"rates": [{"calls": 1}]}', '"seconds" in rule 1'),
        ('"gateway": {"rates": [{"calls": 1.5, "seconds": 1}]}', "whole number"),
        ('"gateway": {"limits": {"backend_call": 1}}', "did you mean backend_calls"),
        ('"gateway": {"limits": {"nesting": true}}', "whole number above zero"),
        ('"gateway": {"audit": {"arguments": "maybe"}}', "true or false"),
    ],
)
def test_what_is_not_understood_is_an_error(text, problem):
    with pytest.raises(ConfigError, match=problem):
        read_settings(parse(f"{{{text}}}".encode()))


def test_the_settings_are_in_one_file_only():
    for config, second in [({"gateway": {}}, {"gateway": {}}), ({}, {}), ({}, {"access": []})]:
        with pytest.raises(ConfigError):
            Gateway({"mcpServers": {}, **config}, settings=second)


def test_a_bad_setting_closes_and_a_broken_file_keeps_the_last_rules(tmp_path, caplog):
    path, policies = tmp_path / "servers.json", []
    path.write_text('{"mcpServers": {}, "gateway": {"access": [{"allow": "a__*"}]}}')
    source = Source(path, Limits())
    source.follow("key", *[lambda backends: policies.append(len(source.policy.access))] * 2)
    try:
        path.write_text('{"mcpServers": {}, "gateway": {')
        wait_for(lambda: "the last good configuration stays" in caplog.text)
        path.write_text('{"mcpServers": {}, "gateway": {"access": [{"alow": "*"}]}}')
        wait_for(lambda: policies == [1, 0])
    finally:
        source.unfollow("key")
    assert "nobody sees or calls anything" in caplog.text


def test_a_limit_applies_live_and_goes_back_when_it_is_taken_out(tmp_path):
    path, given = tmp_path / "servers.json", Limits(backend_wait=30)

    def write(**limits):
        path.write_text(json.dumps({"mcpServers": {"a": backend()}, "gateway": {"limits": limits}}))

    async def main():
        async with Client(gateway) as client:
            await client.start_tool("a__hang", {"key": "k"})
            with pytest.raises(RemoteError, match="backend_calls, which is 1"):
                await client.call_tool("a__pid")
            write()
            await until(lambda: gateway.limits == given)
            assert (await client.call_tool("a__pid")).text

    write(backend_calls=1, drain_timeout=0.1)
    gateway = Gateway(path, limits=Limits(backend_wait=30))
    anyio.run(main)


def test_serve_takes_any_limit(tmp_path):
    file = tmp_path / "server.py"
    file.write_text(
        "from mcp_adapters import Limits, Server\n"
        "server = Server('s', limits=Limits(nesting=50, rounds=3))\n"
        "@server.tool\ndef limits() -> str:\n"
        "    return f'{server.limits.message_bytes} {server.limits.nesting} {server.limits.rounds}'\n"
    )
    options = "--limit", "message_bytes=64KiB", "--limit", "rounds=4"
    assert run("call", "limits", "--", *CLI, "serve", str(file), *options).stdout == "65536 50 4\n"
    done = run("serve", str(file), "--limit", "round=4")
    assert (done.returncode, "did you mean rounds?" in done.stderr) == (2, True)


def test_the_access_command_shows_what_a_caller_sees_and_by_which_rule(tmp_path):
    path = tmp_path / "servers.json"
    access = [{"claim": {"groups": "dev"}, "allow": "a__*"}, {"subject": "ci", "deny": "*1"}]
    settings = {"access": access, "limits": {"backend_wait": 30}}
    path.write_text(json.dumps({"mcpServers": {"a": backend("--extra", "2")}, "gateway": settings}))
    assert run("access", str(path), "--subject", "ci", "--claim", "groups=dev").stdout.splitlines() == [
        "sees    tools  a__tool0  rule 1 allows a__*",
        "hidden  tools  a__tool1  rule 2 denies *1",
    ]


@pytest.mark.parametrize(
    ("option", "name", "problem"),
    [
        ("pins", "damaged", "is damaged"),
        ("pins", "no/file", "cannot write"),
        ("audit", "no/file", "cannot write"),
    ],
)
def test_a_gateway_does_not_start_without_its_files(tmp_path, option, name, problem):
    (tmp_path / "damaged").write_text("")
    with pytest.raises(ConfigError, match=problem):
        Gateway({"mcpServers": {}}, **{option: tmp_path / name})
