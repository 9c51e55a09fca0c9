"""Each host's own file, and whatever in it restricts."""

import errno
import json
import logging
import os
import pathlib

import pytest

from mcp_adapters import Command, ConfigError, Limits
from mcp_adapters.gateway.config import read_config
from mcp_adapters.gateway.document import parse
from mcp_adapters.gateway.source import Source

from .running import save, wait_for

URL = "http://localhost/mcp"
X = {"command": "x"}
TOOLS = ["git_log", "git.push", "drop", "other"]
SECRET = "s3cr3t-value"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(document, name="servers.json", **environment):
        data = document if isinstance(document, str | bytes) else json.dumps(document)
        path = tmp_path / name
        parsed = parse(data.encode() if isinstance(data, str) else data, path.suffix)
        return read_config(parsed, path, environment=environment)

    return read


def published(config):
    assert config.problems == {}
    return [tool for tool in TOOLS if config.backends["git"].permits(tool, f"git__{tool}")]


CODEX = """# Codex
model = "any"
[mcp_servers.near]
command = "sh"
args = ["-c", "echo ${UNSET} é", 1.10]
env_vars = ["A", {name = "B", source = "local"}, "UNSET"]
startup_timeout_sec = 20
[mcp_servers.near.env]
PORT = 80
[mcp_servers."far one"]
url = "http://localhost/mcp"
bearer_token_env_var = "TOKEN"
http_headers = { X-Fixed = "1" }
env_http_headers = { X-A = "A", X-None = "UNSET" }
enabled_tools = ["a", "b"]
disabled_tools = ["b"]
[mcp_servers.off]
enabled = false
"""


def test_codex_values_are_literal_and_its_variables_are_named(read):
    config = read(CODEX, "config.toml", A="a", B="b", TOKEN=SECRET)
    near, far = config.backends.values()
    assert near.address == Command(
        ["sh", "-c", "echo ${UNSET} é", "1.10"], {"A": "a", "B": "b", "PORT": "80"}
    )
    assert far.headers == {"X-Fixed": "1", "X-A": "a", "Authorization": f"Bearer {SECRET}"}
    assert (far.allow, far.deny, SECRET in far.secrets, config.remarks) == (("a", "b"), ("b",), True, ())
    assert read(CODEX).problems == {"far one": "the environment variable TOKEN is not set"}
    assert read('model = "any"', "config.toml").remarks == ("the file lists no servers",)


@pytest.mark.parametrize("name", ["config.toml", "config"])
@pytest.mark.parametrize(
    "variant",
    [
        *(CODEX.encode(code) for code in ("utf-8-sig", "utf-16")),
        CODEX.replace("\n", " # why\r\n"),
        CODEX.replace("\n", "\r\t").rstrip(),
        CODEX.replace('model = "any"', "").replace('"sh"', "'sh'"),
        CODEX.replace(" = ", "\xa0=\xa0"),
    ],
    ids=range(6),
)
def test_an_ordinary_variant_of_toml_reads_as_the_clean_file_does(read, variant, name):
    assert read(variant, name, TOKEN=SECRET) == read(CODEX, "config.toml", TOKEN=SECRET)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", "{a: 1}", "YAML is not read"),
        ("a.json", f"# mine\nmcpServers:\n  a: {SECRET}", "YAML is not read"),
        ("a.toml", f"a = 1\nb = {SECRET}", "line 2, column 5: this is not TOML: invalid value"),
        ("a.toml", f"[{SECRET}]\n[{SECRET}]", "given twice"),
        ("a.toml", r'a = "C:\Users"', "backslash"),
        ("a.toml", " ", "empty"),
        pytest.param("a.toml", "a = " + "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("a.toml", "a = " + "1" * 5000, "too long", id="long"),
    ],
)
def test_yaml_and_bad_toml_are_named(read, name, text, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        read(text, name)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("name", ["a.yaml", "a.toml"])
def test_json_is_read_under_any_name(read, name):
    assert list(read({"servers": {"a": X}}, name).backends) == ["a"]


def test_claude_code_has_the_servers_of_the_current_project(read, tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir(), (tmp_path / "src").mkdir()
    monkeypatch.chdir(tmp_path / "src")
    own = {"both": {"command": "${CLAUDE_PROJECT_DIR}/y"}, "own": X}
    projects = {
        f"{tmp_path}/": {"mcpServers": own, "disabledMcpServers": ["off"]},
        str(tmp_path.parent): {"mcpServers": {"far": X}},
    }
    config = read({"mcpServers": {"user": X, "both": X, "off": X}, "projects": projects}, ".claude.json")
    assert list(config.backends) == ["user", "both", "own"]
    assert config.backends["both"].address == Command(
        [f"{tmp_path}/y"], {"CLAUDE_PROJECT_DIR": str(tmp_path)}
    )
    assert "other projects" in config.remarks[0]
    assert list(read({"projects": projects}, ".claude.json").backends) == ["both", "own"]


def test_vs_code_runs_a_server_in_the_workspace_with_its_env_file(read, tmp_path):
    lines = f"# note\nexport A = {SECRET} # why\n\nB=\"two\nlines #\"\nC='\\n'\nD=lost\nE="
    (tmp_path / ".env").write_text(lines, "utf-8-sig", newline="\r\n")
    servers = {"a": X | {"envFile": "${workspaceFolder}/.env", "env": {"D": "d"}}, "b": X | {"cwd": "sub"}}
    a, b = read({"servers": servers}, ".vscode/mcp.json").backends.values()
    assert a.address == Command(
        "x", {"A": SECRET, "B": "two\nlines #", "C": "\\n", "D": "d", "E": ""}, str(tmp_path)
    )
    assert (SECRET in a.secrets, b.address.cwd) == (True, str(tmp_path / "sub"))
    (tmp_path / ".env").write_text(f"A=1\n\n{SECRET}")
    assert read({"servers": servers}).problems == {"a": 'line 3 of its "envFile" is not NAME=value'}


def test_a_bare_dollar_is_a_variable_only_for_gemini_cli(read):
    document = {"mcpServers": {"a": X | {"args": ["$A/${A}", "$1"], "env": {"K": "$A", "L": "$UNSET"}}}}
    for config in (
        read(document, ".gemini/settings.json", A="a"),
        read(document | {"mcp": {"excluded": []}}, A="a"),
    ):
        assert (config.backends["a"].address, config.remarks) == (
            Command("x a/a $1", {"K": "a", "L": ""}),
            (),
        )
    other = read(document, A="a")
    assert other.backends["a"].address.env["K"] == "$A"
    assert "write ${NAME}" in other.remarks[0]


def test_a_hosts_own_login_can_be_off_and_its_scopes_get_a_warning(read):
    def with_oauth(oauth):
        return read({"mcpServers": {"a": {"url": URL, "oauth": oauth}}})

    assert with_oauth({"enabled": False}) == with_oauth(False) != with_oauth({})
    assert "scopes" in with_oauth({"scopes": ["read"]}).remarks[0]


def test_zed_has_two_forms_of_command_and_extensions_that_we_cannot_start(read):
    rest = {"args": ["${A}"], "env": {"B": "b"}}
    servers = {
        "new": X | rest,
        "old": {"command": {"path": "x", **rest}, "settings": {}},
        "far": {"url": URL},
    }
    config = read({"context_servers": servers | {"extension": {"settings": {}}}})
    new, old, far = config.backends.values()
    assert (new.address, old.address, far.url) == (Command("x ${A}", {"B": "b"}), new.address, URL)
    assert ("extension of Zed" in config.problems["extension"], config.remarks) == (True, ())


def test_opencode_takes_values_from_variables_and_files(read, tmp_path):
    (tmp_path / "key").write_text(SECRET + "\n")
    servers = {
        "near": {"type": "local", "command": ["x", "{env:A}", "${A}"], "environment": {"K": "{file:./key}"}},
        "far": {"type": "remote", "url": URL, "headers": {"K": "{file:key}"}, "oauth": False},
        "folder": {"type": "local", "command": ["{file:.}"]},
    }
    config = read({"mcp": servers}, A="a")
    near, far = config.backends.values()
    assert (near.address, far.headers) == (Command("x a ${A}", {"K": SECRET}), {"K": SECRET})
    assert "not a regular file" in config.problems["folder"]


@pytest.mark.parametrize(
    "restriction",
    [
        *({key: ["drop", "other"]} for key in ("Deny", "disabled_tools", "blockedTools", "EXCLUDE-TOOLS")),
        *({"deny": text} for text in ("drop, other", "drop other", ["drop,other"], [" drop", "other "])),
        *({key: ["git*log", "git.push"]} for key in ("Allow", "allowedTools", "enabled_tools", "tools")),
        {"deny": "drop", "Deny": "other"},
        {"deny": "drop", "transport": {"deny": "other"}},
        {
            "tools": [
                {"name": "drop", "enabled": False},
                {"name": "other", "disabled": True},
                {"name": "git_log"},
            ]
        },
        {"includeTools": ["git_log(a, b)", "git.push"]},
        {"tools": {"drop": {"enabled": False}, "other": False, "git_log": {"approval_mode": "prompt"}}},
    ],
    ids=str,
)
def test_a_restriction_is_honoured_in_any_spelling(read, restriction):
    assert published(read({"servers": {"git": X | restriction}})) == ["git_log", "git.push"]


@pytest.mark.parametrize(
    ("restriction", "cause"),
    [
        ({"sandboxEnabled": True}, "sandbox"),
        ({"sandbox": {"network": {}}}, "sandbox"),
        ({"environment_id": "cloud"}, "somewhere else"),
        ({"omit_tools_from": ["direct"]}, "hides tools"),
        ({"dney": ["drop"]}, 'did you mean "deny"'),
        ({"enable": False}, 'did you mean "enabled"'),
        ({"readOnly": True}, "looks like a restriction"),
        ({"toolFilter": {"only": []}}, "looks like a restriction"),
        *(({key: ["drop"]}, "did you mean") for key in ("alow", "denny", "excludeTool", "disabeldTools")),
        *(({key: "yes"}, "did you mean") for key in ("disable", "isolate", "sandboxEnable")),
        *(
            ({key: ["drop"]}, "looks like")
            for key in ("exclude", "hiddenTools", "tool_denylist", "exclude_tags")
        ),
        *(({key: []}, "looks like") for key in ("onlyTools", "allowedPrompts", "toolAllowlist", "include")),
        ({"permissions": {"tools": {"deny": ["drop"]}}}, "looks like"),
        ({"access": "read-only"}, "looks like"),
        ({"sandbox_mode": "strict"}, "looks like"),
        ({"enableResources": False}, "looks like"),
        ({"tools": False}, "must be a list"),
        ({"deny": '["drop", "other"]'}, "must be a list"),
    ],
    ids=str,
)
def test_a_restriction_that_cannot_be_honoured_refuses_its_entry(read, restriction, cause):
    config = read({"servers": {"bad": X | restriction, "good": X}})
    assert (list(config.backends), cause in config.problems["bad"]) == (["good"], True)


def test_a_restriction_that_is_given_twice_is_refused(read):
    config = read('{"servers": {"a": {"command": "x", "deny": ["a"], "deny": ["b"]}}}')
    assert "more than once" in config.problems["a"]


@pytest.mark.parametrize(
    "more",
    [
        *({key: ["a"]} for key in ("allowedDirectories", "allowedHosts", "excludePatterns", "permissions")),
        *(
            {key: True}
            for key in ("enable", "enableSse", "disableSsl", "shallow", "deno", "nonBlock", "enableTools")
        ),
        *({key: "why"} for key in ("disabledReason", "sandboxUrl", "permissionMode", "restrictionNote")),
        *({key: []} for key in ("hiddenTools", "dney", "exclude")),
        {"permissions": {"network": True}},
        {"readOnly": "false"},
        {"// disabled": True},
        {"#deny": ["drop"]},
    ],
    ids=str,
)
def test_a_key_that_only_resembles_a_restriction_gets_a_warning(read, more):
    config = read({"servers": {"git": X | more}})
    assert (published(config), len(config.remarks)) == (TOOLS, 1)


@pytest.mark.parametrize("tools", [True, 12, [{"name": "git_log", "description": "Shows the log"}]], ids=str)
def test_a_description_of_its_tools_restricts_nothing(read, tools):
    assert published(read({"servers": {"git": X | {"tools": tools}}})) == TOOLS


def test_an_unknown_key_only_gets_a_warning(read):
    more = {"colour": "red", f"A={SECRET}": 1, "readOnly": False, "sandboxEnabled": False, "sandbox": {}}
    config = read({"servers": {"a": X | more}, "sandbox": {"network": {}}, "tools": [], "permissions": 1})
    assert config.backends == read({"servers": {"a": X}}).backends
    assert config.remarks == tuple(
        f"a: the gateway does not know {key}, and ignores it" for key in ('"colour"', "a key", '"readOnly"')
    )


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({"mcp": {"excluded": ["A"]}}, ["b"]),
        ({"mcp": {"allowed": ["a", "b"], "excluded": ["a"]}}, ["b"]),
        ({"mcp": {"allowed": []}}, []),
        ({"allowMCPServers": ["b"]}, ["b"]),
        ({"deniedMcpServers": [{"serverName": "a"}]}, ["b"]),
        ({"disabledMcpjsonServers": ["a"]}, ["b"]),
        ({"admin": {"mcp": {"enabled": False}}}, []),
        ({"chat.mcp.access": "none"}, []),
        ({"tools": {"sandbox": "docker"}}, ["b"]),
        ({"tools": {"sandbox": False}}, ["a", "b"]),
        ({"mcp": {"excluded": "a"}}, []),
        ({"tools": {"exclude": [None]}}, []),
        ({"deniedMcpServers": [{"serverUrl": "*"}]}, []),
    ],
    ids=str,
)
def test_the_rest_of_the_file_can_keep_a_server_out_and_says_so(read, settings, left):
    config = read({"mcpServers": {"a": X, "b": {"url": URL}}} | settings)
    assert list(config.backends) == left
    assert len(config.remarks) + len(config.problems) == 2 - len(left)


def zed(**agent):
    return {"context_servers": {"git": X}, "agent": agent}


def opencode(entry=X, **settings):
    return {"mcp": {"git": entry}, **settings}


PROFILE = {"context_servers": {"git": {"tools": {"drop": False, "other": True}}}}


@pytest.mark.parametrize(
    ("document", "left"),
    [
        ({"mcpServers": {"git": X}, "tools": {"exclude": ["drop", "mcp_git_other"]}}, TOOLS[:2]),
        ({"mcpServers": {"git": X}, "permissions": {"deny": ["mcp__git__git_*", "Bash(rm *)"]}}, TOOLS[2:]),
        ({"mcpServers": {"git": X}, "permissions": {"deny": ["mcp__git"]}}, []),
        ({"mcpServers": {"git": X}, "permissions": {"deny": ["mcp__github"]}}, TOOLS),
        (opencode(tools={"git_git_push": False, "*_drop": False, "bash": False}), ["git_log", "other"]),
        (opencode(tools={"g?t*": False}), []),
        (opencode(permission="deny"), []),
        (opencode(permission={"*": "deny", "git_g*": "ask"}), TOOLS[:2]),
        (opencode(permission={"git_drop": "deny", "*": "allow", "git_other": {"*": "deny"}}), TOOLS[:3]),
        (
            opencode(X | {"allow": ["git_log", "drop"]}, permission={"*": "deny", "git_g*": "allow"}),
            TOOLS[:1],
        ),
        (opencode(tools={"git*": False}, agent={"build": {"tools": {"git_drop": True}}}), ["drop"]),
        (zed(tool_permissions={"tools": {"mcp:git:other": {"default": "deny"}}}), TOOLS[:3]),
        (
            zed(tool_permissions={"default": "deny", "tools": {"mcp:git:drop": {"default": "allow"}}}),
            ["drop"],
        ),
        (zed(profiles={"write": PROFILE}), ["git_log", "git.push", "other"]),
        (zed(default_profile="mine", profiles={"mine": PROFILE}), ["other"]),
    ],
    ids=str,
)
def test_a_hosts_rules_for_tools_are_honoured(read, document, left):
    assert published(read(document)) == left


@pytest.fixture
def follow(tmp_path):
    """Saves the servers, and gives their file and the backends as they are after each edit."""
    sources = []

    def follow(**servers):
        path, backends = tmp_path / "servers.json", []
        sources.append(Source(save(path, **servers), Limits()))
        sources[-1].follow(None, backends.append, backends.append)
        return path, backends

    yield follow
    sources[0].unfollow(None)


def test_an_edit_that_cannot_be_read_just_then_is_reported_and_tried_again(follow, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    path, backends = follow(a=X)
    attempts, real = [], pathlib.Path.open

    def scarce(self, mode="r", *args, **kwargs):
        if self == path and len(attempts) < 2:
            attempts.append(mode)
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        return real(self, mode, *args, **kwargs)

    monkeypatch.setattr(pathlib.Path, "open", scarce)
    save(path, a=X | {"deny": ["drop"]})
    wait_for(lambda: "has now been read" in caplog.text)
    assert (backends[-1][0].deny, caplog.text.count("too many open files")) == (("drop",), 1)


def test_a_file_that_an_entry_names_is_tried_again_too(follow):
    path, backends = follow(a=X | {"envFile": "late.env"})
    path.with_name("draft").write_text("A=1")
    path.with_name("draft").rename(path.with_name("late.env"))
    wait_for(lambda: backends[-1])
    assert backends[-1][0].address.env == {"A": "1"}


def test_a_bad_edit_never_leaves_a_server_less_restricted_than_it_asks(follow):
    path, backends = follow(a=X, b=X, c=X)
    save(path, a={"command": 7, "deny": ["drop"]}, b=X | {"sandboxEnabled": True}, c=X | {"deny": {"a": 1}})
    wait_for(lambda: len(backends) == 2)
    assert [(spec.name, spec.address, spec.deny) for spec in backends[1]] == [("a", Command("x"), ("drop",))]
