"""Reading a host's configuration."""

import json
import os

import pytest

from mcp_adapters import Command, ConfigError, Gateway
from mcp_adapters.gateway.config import read_config
from mcp_adapters.gateway.document import parse
from mcp_core.gateway.redaction import redact
from mcp_core.gateway.spec import Override

URL = "http://localhost/mcp"
SERVERS = {
    "files": {"command": "npx", "args": ["-y", "dossiér", "a//b", "/* c */", ",]"], "env": {"PORT": "80"}},
    "far": {"url": URL, "headers": {"X-Key": "hunter2-hunter2"}},
}
CLEAN = json.dumps({"mcpServers": SERVERS}, indent=2, ensure_ascii=False)
SECRET = "s3cr3t-value"


def read(text, path=None, **environment):
    return read_config(parse(text.encode() if isinstance(text, str) else text), path, environment=environment)


def one(entry, **environment):
    config = read(json.dumps({"mcpServers": {"a": entry}}), **environment)
    assert config.problems == {}
    return config.backends.get("a")


def test_a_clean_file_gives_its_commands_and_urls():
    files, far = read(CLEAN).backends.values()
    assert files.address == Command(["npx", "-y", "dossiér", "a//b", "/* c */", ",]"], {"PORT": "80"})
    assert (far.url, far.headers) == (URL, {"X-Key": "hunter2-hunter2"})


VARIANTS = {
    **{code: CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "crlf": CLEAN.replace("\n", " // why\r\n"),
    "cr": CLEAN.replace("\n", " // why\r"),
    "comments": '// "top\n' + CLEAN.replace("{\n", '{ /* a "b\n // c */\n') + "// end",
    "trailing commas": CLEAN.replace('"80"', '"80", // port').replace('",]"', '",]",')[:-1] + ",}",
    "pasted indentation": CLEAN.replace("  ", "\xa0\xa0"),
    "a number": CLEAN.replace('"80"', "80"),
    "servers": json.dumps({"servers": SERVERS, "inputs": []}),
    "nested": json.dumps({"editor.fontSize": 12, "mcp": {"servers": SERVERS}}),
    "dotted": json.dumps({"mcp.servers": SERVERS}),
    "split": json.dumps({"mcpServers": {"far": SERVERS["far"]}, "servers": {"files": SERVERS["files"]}}),
    "unrelated keys": CLEAN.replace('"url"', '"autoApprove": [], "timeout": 60, "cwd": null, "url"'),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_an_ordinary_variant_reads_as_the_clean_file_does(name):
    assert VARIANTS[name] != CLEAN
    assert read(VARIANTS[name]) == read(CLEAN)


@pytest.mark.parametrize("key", ["type", "transport", "transportType"])
@pytest.mark.parametrize("word", ["http", "streamable-http", "streamableHttp", "streamable_http", "SSE"])
def test_every_spelling_of_the_transport_is_a_bare_url(key, word):
    assert one({key: word, "url": URL}) == one({"url": URL})


@pytest.mark.parametrize(
    ("entry", "same"),
    [
        ({"serverUrl": URL}, {"url": URL}),
        ({"transport": {"type": "http", "url": URL}}, {"url": URL}),
        ({"type": "stdio", "command": "x", "url": URL, "args": None}, {"command": "x"}),
        ({"command": "x -y 'a b'"}, {"command": "x", "args": ["-y", "a b"]}),
        ({"command": ["x", "-y"]}, {"command": "x", "args": ["-y"]}),
        ({"command": "x", "env": {"A": True, "B": None}}, {"command": "x", "env": {"A": "true"}}),
        ({"command": "x", "disabledTools": ["rm"]}, {"command": "x", "deny": "rm"}),
        ({"command": "x", "disabled": "false", "enabled": 1}, {"command": "x"}),
    ],
)
def test_other_hosts_spellings_mean_the_same(entry, same):
    assert one(entry) == one(same) is not None


def test_a_program_whose_path_has_a_space_is_not_split(tmp_path):
    (program := tmp_path / "my server").touch(0o755)
    assert one({"command": str(program)}).address.args == (str(program),)


def test_a_number_keeps_its_digits():
    config = read('{"servers": {"a": {"command": "x", "args": [1.10, 1e3, 12345678901234567890123]}}}')
    assert config.backends["a"].address.args == ("x", "1.10", "1e3", "12345678901234567890123")


@pytest.mark.parametrize("switch", [{"disabled": True}, {"enabled": False}, {"disabled": "true"}])
def test_an_entry_that_is_off_is_not_even_checked(switch):
    assert one({"command": "${UNSET}", **switch}) is None


def test_our_own_settings_are_read():
    spec = one({"command": "x", "allow": ["read_*"], "deny": ["read_keys"], "isolated": True})
    assert (spec.allow, spec.deny, spec.isolated) == (("read_*",), ("read_keys",), True)
    assert one({"command": "x", "allow": []}).allow == ()


def test_lazy_revisions_and_overrides_read_alike_in_json_and_toml():
    overrides = {"a.b": {"name": "c", "description": "Costs ${PRICE}"}, "d": {"description": ""}}
    spec = one(
        {"command": "x", "lazy": "true", "revisions": "2025-11-25", "overrides": overrides | {"e": None}}
    )
    assert (spec.lazy, spec.revisions) == (True, ("2025-11-25",))
    assert spec.overrides == {"a.b": Override("c", "Costs ${PRICE}"), "d": Override(None, "")}
    toml = """[mcp_servers.a]
    command = "x"
    lazy = true
    revisions = [2025-11-25]
    overrides."a.b" = {name = "c", description = "Costs ${PRICE}"}
    overrides.d.description = ""
    """
    assert read_config(parse(toml.encode(), ".toml")).backends == {"a": spec}


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ('"revisions": ["2020-01-01"]', '"revisions" must be some of'),
        ('"revisions": []', '"revisions" must be some of'),
        ('"overrides": ["a"]', '"overrides" must be an object'),
        ('"overrides": {"a": "b"}', 'the override of "a" must be an object'),
        ('"overrides": {"a": {"enabled": false}}', 'has "enabled", and takes only'),
        ('"overrides": {"a": {"description": ["b"]}}', "must be a string"),
        ('"overrides": {"a": {"name": "b c"}}', "letters, digits"),
        ('"overrides": {"a": {"name": "c"}, "b": {"name": "c"}}', '"a" and "b" cannot both be named "c"'),
        ('"overrides": {"a": {"name": "b"}, "a": {"name": "c"}}', "more than once"),
    ],
)
def test_a_mistake_in_revisions_or_overrides_is_named(more, cause):
    assert cause in read('{"servers": {"a": {"command": "x", ' + more + "}}}").problems["a"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${A}/${env:A}", "a/a"),
        ("${UNSET:-b c}${env:UNSET:-d}${A:-e}${EMPTY:-f}${lower:-g}", "b cdafg"),
        ("${EMPTY}", ""),
        ("${NESTED}", "${A}"),
        ("$A $${A} ${1} ${A%x}", "$A ${A} ${1} ${A%x}"),
        ("${userHome}${/}x", os.path.expanduser("~/x")),
    ],
)
def test_variables_are_filled_in(written, meant):
    spec = one({"command": "x", "args": [written]}, A="a", EMPTY="", NESTED="${A}")
    assert spec.address.args[1] == meant


def test_the_workspace_is_the_folder_above_the_editors_own(tmp_path):
    text = '{"servers": {"a": {"command": "x", "cwd": "${workspaceFolder}"}}}'
    assert read(text, tmp_path / ".vscode" / "mcp.json").backends["a"].address.cwd == str(tmp_path)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (SECRET, "must be an object"),
        ({}, 'neither a "command" nor a "url"'),
        ({"command": "x", "url": URL}, "both"),
        ({"type": "http", "command": "x"}, 'needs a "url"'),
        ({"type": "pigeon", "url": URL}, '"type" must be'),
        ({"command": 7}, '"command" must be a string'),
        ({"command": " "}, '"command" is empty'),
        ({"command": f"x '{SECRET}"}, "cannot be split"),
        ({"command": "x", "args": SECRET}, '"args" must be a list'),
        ({"command": "x", "args": ["a", [SECRET]]}, 'item 2 of "args"'),
        ({"command": "x", "args": [f"{SECRET}\0"]}, "NUL"),
        ({"command": "x", "args": ["gateway", f"{SECRET}\ud800"]}, "cannot encode"),
        ({"url": f"http://user:{SECRET}\udc80@localhost/"}, "not Unicode"),
        ({"command": "x", "env": [f"A={SECRET}"]}, '"env" must be an object'),
        ({"command": "x", "env": {f"A={SECRET}": ""}}, 'name 1 in "env"'),
        ({"command": "x", "env": {"A": "${TOKEN}"}}, "TOKEN is not set"),
        ({"command": "x", "env": {"A": "${input:api-key}"}}, "only its host"),
        ({"command": "x", "envFile": "absent.env"}, "absent.env: no such file"),
        ({"command": "x", "disabled": "maybe"}, "true or false"),
        ({"command": "x", "deny": {"rm": True}}, '"deny" must be a list'),
        ({"url": f"localhost/mcp?key={SECRET}"}, "must start with http"),
        ({"url": f"http://user:{SECRET}@localhost:port/"}, "host or port"),
        ({"url": URL, "headers": {"X-Key": f"{SECRET}\r\nHost: b"}}, "X-Key"),
    ],
)
def test_a_bad_entry_is_named_with_its_cause_and_spoils_no_other(entry, cause):
    config = read(json.dumps({"mcpServers": {"bad": entry, "good": {"command": "x"}}}))
    assert list(config.backends) == ["good"]
    assert cause.lower() in config.problems["bad"].lower()
    assert SECRET not in config.problems["bad"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'{{\n/* a\nb */ "a": "{SECRET}"\n  "b": 1}}', "line 4, column 3: expecting ','"),
        (f'{{"a": "{SECRET}\n}}', "line 1, column 20: a string is not closed"),
        ('{"a": "C:\\Users"}', "line 1, column 10: a backslash"),
        ("{\n 'a': 1}", "line 2, column 2: a string needs straight double quotes"),
        ('{"a": 1}\n /* b', "line 2, column 2: this comment is never closed"),
        ('{"a": [,]}', "line 1, column 8"),
        ('{"a": {', "ends too soon"),
        ('{\n"é": 1}'.encode("cp1252"), "line 2, column 2: this is not Unicode"),
        ("// nothing", "empty"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ("[]", "must be an object"),
        ('{"mcpservers": {}}', 'neither "mcpServers" nor "servers"'),
        ('{"mcpServers": []}', '"mcpServers" must be an object'),
    ],
)
def test_a_file_that_cannot_be_read_says_where_and_why(text, cause):
    with pytest.raises(ConfigError) as caught:
        read(text)
    assert cause in str(caught.value)
    assert SECRET not in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read .*absent\.json: no such file"):
        Gateway(tmp_path / "absent.json")


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "x", "env": {"ANYTHING": SECRET}},
        {"command": "x", "env": {"KEY": f"first line\n{SECRET}\nlast line"}},
        {"command": "x", "args": ["--api-key", SECRET]},
        {"command": "x", "args": [f"--token={SECRET}"]},
        {"command": "x", "args": ["-v", "prefix-${TOKEN}"]},
        {"command": "x", "args": [f"postgres://me:{SECRET}@localhost/db"]},
        {"url": URL, "headers": {"Authorization": f"Bearer {SECRET}"}},
        {"url": f"{URL}?a=1&key={SECRET}"},
    ],
)
def test_whatever_may_be_a_secret_is_hidden(entry):
    spec = one(entry, TOKEN=SECRET)
    assert redact(f"bad key {SECRET}!", spec.secrets) == "bad key [hidden]!"
    assert SECRET not in repr(spec)


def test_a_repeated_name_is_remarked_on():
    config = read('{"servers": {"a": {"command": "x"}, "a": {"command": "y"}}}')
    assert config.backends["a"].address.args == ("y",)
    assert config.remarks == ("a: it is listed more than once, and the last one counts",)


def test_the_gateways_own_entry_is_left_out(tmp_path):
    path = tmp_path / "host.json"
    servers = {
        "self": {"command": "mcp-sansio", "args": ["gateway", str(path)]},
        "shell": {"command": "sh", "args": ["-c", "mcp-sansio gateway host.json"], "cwd": str(tmp_path)},
        "other": {"command": "mcp-sansio", "args": ["gateway", str(tmp_path / "other.json")]},
    }
    assert list(read(json.dumps({"servers": servers}), path).backends) == ["other"]
