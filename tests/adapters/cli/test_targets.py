"""The ways to name a server and to give a call its arguments, and one tool in full."""

import json
import sys

import click
import httpx2
import pytest

from mcp_adapters.cli.arguments import Arguments
from mcp_adapters.cli.group import group
from mcp_adapters.processes import Command
from tests.adapters.waiting import eventually

from .commands import read_until, run, started

ERAS = ["2026-07-28", "2025-11-25"]
SHOP = '''
import sys
from dataclasses import dataclass
from typing import Literal
from mcp_adapters import Server

server = Server("shop")

@dataclass
class Address:
    city: str
    forward: "Address | None" = None

@server.tool(title="Order", annotations={"readOnlyHint": False, "idempotentHint": True})
def order(item: str, count: int = 1, gift: bool = False, sizes: list[int] | None = None,
          speed: Literal["slow", "fast"] = "slow", to: Address | None = None) -> str:
    """Order an item.

    Args:
        item: What to order, by the name that it has in the catalogue of the current season.
    """
    return repr([item, count, gift, sizes, speed, to and to.city])

@server.tool
def argv() -> str:
    return " ".join(sys.argv[1:])

@server.prompt
def greet(name: str) -> str:
    return f"Hello, {name}"
'''
OFFICIAL = """
from mcp.server.mcpserver import MCPServer
import sys
mcp = MCPServer("theirs")
mcp.tool(name="argv")(lambda: " ".join(sys.argv[1:]))
if __name__ == "__main__":
    mcp.run()
"""


@pytest.fixture
def shop(tmp_path):
    (path := tmp_path / "my shop.py").write_text(SHOP)
    return str(path)


@pytest.mark.parametrize(
    "source",
    [
        SHOP,
        f"{SHOP}\nif __name__ == '__main__':\n    server.run(http=0)",
        f"{SHOP}\nimport anyio\nanyio.run(server.serve_stdio)",
        f"{SHOP}\nheld = [server]\ndel server\nheld[0].run(backend='threads')",
        OFFICIAL,
    ],
    ids=["never run", "run over HTTP", "in its own loop", "not at the top level", "the official SDK"],
)
def test_a_python_file_is_a_target(source, tmp_path):
    (path := tmp_path / "server.py").write_text(source)
    assert run("call", "argv", "--", str(path), "--json", "a b").stdout == "--json a b\n"


def test_a_file_may_name_its_server_and_be_in_a_package(tmp_path):
    (package := tmp_path / "shops").mkdir()
    (package / "__init__.py").write_text(SHOP)
    (package / "two.py").write_text("from . import server, Server\nother = Server('other')")
    assert "several servers" in run("list", str(package / "two.py")).stderr
    assert run("list", f"{package / 'two.py'}:other").stdout.startswith("other")


def test_a_file_that_fails_is_reported_with_its_line(tmp_path):
    (path := tmp_path / "broken.py").write_text("\n{}['x']")
    done = run("list", str(path))
    assert done.returncode == 1 and "line 2: KeyError" in done.stderr.splitlines()[-1]


def parsed(line):
    name, *args = [word.replace("_", " ") for word in line.split()]
    params = group.get_command(None, name).make_context(name, args).params
    address = params.get("address")
    return (" ".join(address.args) if isinstance(address, Command) else address), params.get(
        "tool"
    ) or params.get("uri")


@pytest.mark.parametrize(
    "line, address, first",
    [
        ("list -- sh -c x --config y", "sh -c x --config y", None),
        ("list --timeout 5 -- no-such x", "no-such x", None),
        ("call echo a=1 --json -- sh x -- y", "sh x -- y", "echo"),
        ("call order -- no-such x", "no-such x", "order"),
        ("read https://a.example/x -- sh x", "sh x", "https://a.example/x"),
        # In these, `--` only ends the options.
        ("list -- sh_x", "sh x", None),
        ("list -- http://127.0.0.1:1", "http://127.0.0.1:1", None),
        ("call -- sh echo {}", "sh", "echo"),
        ("call sh_x -- echo", "sh x", "echo"),
        ("call sh -- -odd", "sh", "-odd"),
        ("call sh -- order {}", "sh", "order"),
        ("call http://127.0.0.1:1 -- echo", "http://127.0.0.1:1", "echo"),
        ("read http://127.0.0.1:1 -- a://b", "http://127.0.0.1:1", "a://b"),
    ],
)
def test_what_follows_two_dashes_is_the_target_unless_there_is_one_already(line, address, first):
    assert parsed(line) == (address, first)


def test_an_executable_file_runs_under_the_interpreter_that_it_names(tmp_path):
    (path := tmp_path / "own.py").write_text("#!/usr/bin/env other-python\n")
    address = group.get_command(None, "list").make_context("list", [str(path)]).params["address"]
    assert address.args[0] == sys.executable
    path.chmod(0o755)
    address = group.get_command(None, "list").make_context("list", [str(path)]).params["address"]
    assert address.args == (str(path),)


def test_the_doctor_takes_a_command_too(shop):
    done = run("doctor", "--json", "--revision", ERAS[0], "--", shop, "--flag")
    assert json.loads(done.stdout)["server"] == "shop 0"


@pytest.mark.parametrize("revision", ERAS)
def test_words_get_their_types_from_the_tools_schema(shop, revision):
    words = [
        '{"count": 9, "speed": "fast"}',
        "item=007",
        "count=2",
        "gift=True",
        "sizes=4",
        'to={"city": "a=b"}',
    ]
    done = run("call", shop, "order", *words, "--revision", revision)
    assert done.stdout == "['007', 2, True, [4], 'fast', 'a=b']\n"
    assert run("prompt", shop, "greet", "name=1", "--revision", revision).stdout == "user:\nHello, 1\n"


NUMBERS = {"type": "array", "items": {"$ref": "#/$defs/n"}}


@pytest.mark.parametrize(
    "field, texts, value",
    [
        ({"type": ["string", "null"]}, ["null"], "null"),
        ({"type": "string"}, [""], ""),
        ({"enum": ["1", "2"]}, ["1"], "1"),
        ({"type": ["integer", "null"]}, ["null"], None),
        ({"type": "integer"}, ["many"], "many"),
        ({"$ref": "#/$defs/loop"}, ["1.5"], 1.5),
        (None, ["text"], "text"),
        (NUMBERS, ["1", "2"], [1, 2]),
        (NUMBERS, ["[1, 2]"], [1, 2]),
        ({"anyOf": [NUMBERS, {"type": "null"}]}, ["null"], None),
        ({"type": "array", "items": {"type": "string"}}, ["1"], ["1"]),
        ({"type": 7, "anyOf": "x", "$ref": [], "enum": {}}, ["true"], True),
    ],
)
def test_a_text_is_read_as_its_field_needs(field, texts, value):
    schema = {
        "properties": {"k": field},
        "$defs": {"n": {"type": "number"}, "loop": {"$ref": "#/$defs/loop"}},
    }
    assert Arguments({}, {"k": texts}).typed(schema) == {"k": value}


def test_a_key_that_takes_one_value_cannot_be_repeated():
    with pytest.raises(click.UsageError, match="k is given 2 times"):
        Arguments({}, {"k": ["1", "2"]}).typed({"properties": {"k": {"type": "integer"}}})


@pytest.mark.parametrize("revision, columns", [(ERAS[0], 40), (ERAS[1], 160)])
def test_one_tool_is_shown_in_full(shop, revision, columns):
    text = run("show", shop, "order", "--revision", revision, env={"COLUMNS": str(columns)}).stdout
    assert max(map(len, text.splitlines())) <= columns
    for part in (
        "order Order Order an item.",
        "Hints: not read-only, idempotent",
        "item string, required What to order, by the name that it has in the catalogue",
        "count integer, optional, default 1",
        "sizes array of integer or null",
        'default "slow" Choices: "slow", "fast"',
        "city string, required",
        "Its fields are as above.",
    ):
        assert part in " ".join(text.split())


def test_showing_a_tool_as_json_or_one_that_is_not_there(shop):
    assert json.loads(run("show", shop, "order", "--json").stdout)["inputSchema"]["required"] == ["item"]
    done = run("show", shop, "ordre")
    assert (done.returncode, done.stderr) == (1, "Error: the server has no tool ordre; did you mean order?\n")


@pytest.mark.parametrize("command", ["serve", "gateway"])
def test_flags_choose_the_transports_and_the_pages(command, shop, tmp_path):
    (config := tmp_path / "servers.json").write_text('{"mcpServers": {}}')
    args = [shop, "--health", "--metrics"] if command == "serve" else [str(config)]
    assert "need" in run(command, args[0], "--transport", "http").stderr
    with started(command, *args, "--http", "0", "--transport", "http") as process:
        base = read_until(process.stderr, "/mcp").split()[-1].removesuffix("/mcp")
        statuses = [
            httpx2.get(base + path, trust_env=False).status_code for path in ("/health", "/metrics", "/sse")
        ]
    assert statuses == [200, 200, 404]


@pytest.mark.parametrize("backend", ["asyncio", "threads"])
def test_routes_follow_a_reload(backend, tmp_path):
    (app := tmp_path / "app.py").write_text(f"{SHOP}server.route('/old')(lambda request: 'old')")
    with started("serve", str(app), "--http", "0", "--reload", "--backend", backend) as process:
        base = read_until(process.stderr, "/mcp").split()[-1].removesuffix("/mcp")
        with httpx2.Client(base_url=base, trust_env=False) as http:
            assert http.get("/old").text == "old"
            app.write_text(f"{SHOP}server.route('/newer')(lambda request: 'newer')")
            eventually(lambda: http.get("/old").status_code == 404)
            assert http.get("/newer").text == "newer"
