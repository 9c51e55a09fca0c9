"""The gateway's file. No message repeats a secret.

Plain JSON means what it means to `json`, and TOML what it does to `tomllib`.
Entries are only read: no command is run, and no URL is opened.
"""

import contextlib
import json
import re
import tomllib
from pathlib import Path

from mcp_adapters.gateway.config import read_config
from mcp_adapters.gateway.document import ConfigError, parse
from mcp_core.gateway.redaction import redact
from tests.fuzz.inputs import as_json, chances

SECRET = "Zq8-held-in-the-environment"
ENVIRONMENT = {"KEY": SECRET, "EMPTY": ""}
WORDS = [
    *rb"${KEY} ${env:KEY} ${EMPTY:-a} ${input:a} $${ ${workspaceFolder}".split(),
    *rb"// /* */ \u0000 \ud800 ~ gateway".split(),
    *(
        b'"%b":' % key
        for key in b"servers mcp transport type disabled enabled cwd oauth envFile deny".split()
    ),
    *rb"$KEY {env:KEY} [mcp_servers.a] [[a]] ''' 1979-05-27 inf --- mcp__a__* a_*".split(),
    *(
        b'"%b":' % key
        for key in b"context_servers projects tools permission permissions agent sandbox".split()
    ),
    *(b"\n%b = " % key for key in b"env_vars bearer_token_env_var env_http_headers enabled_tools".split()),
    b'"""',
    b"\xc2\xa0",
    b"\xef\xbb\xbf",
]


def seeds():
    local = {"command": "run", "args": ["--token", "${KEY}", 1.10], "env": {"A": "${KEY}"}, "cwd": "~"}
    remote = {"url": "https://u:${KEY}@a.example/mcp?k=${KEY}", "headers": {"X": "${KEY}"}, "allow": "a*"}
    yield as_json({"mcpServers": {"a": local, "b": remote}})
    own = {"lazy": True, "revisions": ["2025-11-25"], "overrides": {"b": {"name": "c", "description": "D"}}}
    yield as_json({"mcpServers": {"a": {"command": "b", **own}}})
    yield as_json({"mcp": {"servers": {"a": {"command": "mcp-sansio gateway 'c.json'", "isolated": "yes"}}}})
    yield as_json({"servers": {"a": {"transport": {"type": "ws", "url": "ws://localhost"}, "oauth": {}}}})
    yield b'// one\n{"servers": {/* two */ "a": {"command": ["b",],}, "a": {"disabled": true},},}'
    yield as_json({"mcp": {"a": {"command": ["b", "{env:KEY}"]}}, "permission": {"*": "deny", "a_b*": "ask"}})
    yield as_json({"mcpServers": {"a": {"command": "b", "env": {"A": "$KEY"}}}, "mcp": {"allowed": ["a"]}})
    profile = {"context_servers": {"a": {"tools": {"b": True}}}}
    agent = {"profiles": {"write": profile}, "tool_permissions": {"tools": {"mcp:a:b": {"default": "deny"}}}}
    yield as_json({"context_servers": {"a": {"command": {"path": "b"}}}, "agent": agent})
    yield b'[mcp_servers.a]\ncommand = "b"\nargs = [1.10]\nenv_vars = ["KEY"]\ntools.c.enabled = false\n'
    yield b"[mcp_servers.a]\nurl='http://localhost' #\nbearer_token_env_var='KEY'\nenv_http_headers.X='KEY'"


def check(data):
    with contextlib.suppress(ValueError, RecursionError):
        plain = json.loads(data.decode(), parse_int=str, parse_float=str, parse_constant=int)
        _check_spellings(data, plain)
    _check_toml(data)
    try:
        config = read_config(parse(data), Path("c.json").absolute(), environment=ENVIRONMENT)
    except ConfigError:
        return
    assert not config.backends.keys() & config.problems.keys()
    assert SECRET not in repr([config.problems, config.remarks])
    for spec in config.backends.values():
        if spec.url is None:
            words = [
                *spec.address.args,
                *spec.address.env,
                *spec.address.env.values(),
                spec.address.cwd or "",
            ]
            assert spec.address.args[0] and "\0" not in "".join(words)
        else:
            words = [spec.url, *spec.headers.values()]
            assert not {"\r", "\n"} & set("".join(spec.headers.values()))
        assert SECRET not in redact(" ".join(words), spec.secrets)


def _check_toml(data):
    try:
        plain = tomllib.loads(text := data.decode(), parse_float=str)
    except (ValueError, RecursionError):
        return
    # A table's heading alone, such as `[1]`, may be JSON too.
    if plain and re.search(r"(?m)^\w+ *=", text):
        chance = chances(data)
        text = text.replace("\r\n", "\n").replace("\n", chance.choice(["\n", "\r\n"]))
        assert parse(text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"])), ".toml") == plain


def _check_spellings(data, plain):
    if b"\0" not in data[:4]:
        assert parse(data) == plain
    # Indented JSON has its line breaks just where a comment or a last comma may stand.
    lines, chance = json.dumps(plain, indent=0).split("\n"), chances(data)
    for at, following in enumerate(lines[1:]):
        comma = "," if following[0] in "]}" else ""
        lines[at] += comma + chance.choice(["", '// "a, /*', '/* ",] // */', "\xa0"])
    encoding = chance.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
    assert parse(chance.choice(["\n", "\r\n"]).join(lines).encode(encoding)) == plain
