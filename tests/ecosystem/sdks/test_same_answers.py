"""Servers give the same lists and results on their own SDK and on our core."""

import subprocess

import pytest

from mcp_core.protocol.meta import HINTED

from .programs import ERAS, HANDSHAKE, ROWS, SDKS, SHOP, STATELESS, ours, program, wire

LISTS = {"tools": ["tools/list"], "prompts": ["prompts/list"]}
LISTS["resources"] = ["resources/list", "resources/templates/list"]


def call(name, /, **arguments):
    return "tools/call", {"name": name, "arguments": arguments}


def read(uri):
    return "resources/read", {"uri": uri}


def prompt(name, /, **arguments):
    return "prompts/get", {"name": name, "arguments": arguments}


def transcript(sdk, command, revision, requests):
    with wire(sdk, command, revision) as server:
        hello, answers = server.hello, []
        for method in [method for kind, methods in LISTS.items() for method in methods]:
            answers.append(server.ask(method))
            while cursor := answers[-1].get("result", {}).get("nextCursor"):
                answers.append(server.ask(method, {"cursor": cursor}))
        answers += [server.ask(*request) for request in [*requests, call("missing"), call("no such name")]]
    for result in (answer.get("result", {}) for answer in answers):
        if result.get("_meta", {}).pop(HINTED, None) and not result["_meta"]:
            del result["_meta"]
    offers = {kind: kind in hello["capabilities"] for kind in (*LISTS, "completions")}
    about = [
        hello.get("serverInfo"),
        hello.get("instructions"),
        hello["capabilities"].get("experimental") or {},
    ]
    return [*about, offers, *answers]


def compare(sdk, own, on_ours, requests, revision=HANDSHAKE, between=lambda: None):
    expected = transcript(sdk, own, revision, requests)
    between()
    found = transcript(sdk, on_ours, revision, requests)
    for one, other in zip(found, expected, strict=True):
        assert one == other
    return str(found)


def published(sdk, name, arguments, requests, **options):
    own, on_ours = [program(sdk, name), *arguments], ours(sdk, "run", "--", name, *arguments)
    return compare(sdk, own, on_ours, requests, **options)


def test_mcp_server_git(tmp_path):
    git = ["git", "-C", tmp_path, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "The first"], check=True)
    (tmp_path / "new.txt").write_text("new")
    here = {"repo_path": str(tmp_path)}
    requests = [
        call("git_status", **here),
        call("git_log", **here),
        call("git_add", files=["new.txt"], **here),
        call("git_diff_staged", **here),
        call("git_reset", **here),
        call("git_log", max_count="many", **here),
        call("git_show", revision="nowhere", **here),
        call("git_status", repo_path=str(tmp_path.parent)),
        call("git_status"),
    ]
    assert "The first" in published("v1", "mcp-server-git", ["--repository", str(tmp_path)], requests)


def test_mcp_server_time():
    zones = {"source_timezone": "Asia/Tokyo", "target_timezone": "Asia/Kolkata"}
    requests = [
        call("convert_time", time="12:00", **zones),
        call("convert_time", time="noon", **zones),
        call("get_current_time", timezone="Nowhere/Land"),
        call("get_current_time", timezone=5),
        call("get_current_time"),
    ]
    assert "08:30" in published("v1", "mcp-server-time", ["--local-timezone", "UTC"], requests)


def test_mcp_server_sqlite(tmp_path):
    requests = [
        call("create_table", query="CREATE TABLE pets (name TEXT)"),
        call("write_query", query="INSERT INTO pets VALUES ('Rex')"),
        call("read_query", query="SELECT * FROM pets"),
        call("read_query", query="SELECT * FROM nothing"),
        call("read_query", query="DROP TABLE pets"),
        call("read_query"),
        call("append_insight", insight="Dogs lead"),
        read("memo://insights"),
        read("memo://other"),
        prompt("mcp-demo", topic="pets"),
        prompt("mcp-demo"),
        prompt("missing"),
    ]
    path = tmp_path / "pets.db"
    assert "Rex" in published(
        "v1", "mcp-server-sqlite", ["--db-path", str(path)], requests, between=path.unlink
    )


@pytest.mark.parametrize("revision", ERAS)
def test_factorial_mcp_server(revision):
    requests = [call("factorial_value", n=n) for n in (10, "5", -1, "ten", None)]
    requests += [call("factorial_digits", n=100), call("factorial_digits", n=5, extra=1), read("no://thing")]
    words = ["-m", "factorial_server"]  # Its command names a function that it lacks.
    own, on_ours = [program("fastmcp", "python"), *words], ours("fastmcp", "run", "--", *words)
    assert "3628800" in compare("fastmcp", own, on_ours, requests, revision)


@pytest.mark.parametrize("revision", ERAS)
def test_csv2json_mcp(revision, tmp_path):
    requests = [
        call("convert_csv_string", csv_content="name,legs\nRex,4"),
        call("convert_csv_string", csv_content=4),
        call("get_csv_info", file_path=str(tmp_path / "absent.csv")),
        call("get_csv_info"),
        prompt("missing"),
    ]
    assert "Rex" in published("fastmcp", "csv2json-mcp", [], requests, revision=revision)


@pytest.mark.parametrize(
    ("sdk", "revision"), [(sdk, era) for sdk in SDKS for era in ERAS if (sdk, era) != ("v1", STATELESS)]
)
def test_a_high_level_server(sdk, revision):
    requests = [
        call("total", prices=[1.5, 2], tax="3"),
        call("total", prices="[1]", unknown=1),
        call("total", prices="many"),
        call("fail"),
        call("facts"),
        prompt("greet", name="Ada"),
        prompt("greet"),
        read("shop://stock"),
        read("shop://items/hat"),
        read("shop://nothing"),
        ("completion/complete", {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": ARGUMENT}),
        *([] if sdk == "v1" else [("shop/double", {"size": 2}), ("shop/double", {"size": "big"})]),
    ]
    found = compare(sdk, [program(sdk, "python"), SHOP], ours(sdk, "serve", SHOP), requests, revision)
    assert "Ada north" in found and "one hat" in found


ARGUMENT = {"name": "name", "value": "A"}


@pytest.mark.parametrize(("sdk", "revision"), [("v1", HANDSHAKE), ("v2", HANDSHAKE)])
def test_a_low_level_server(sdk, revision):
    own, on_ours = [program(sdk, "python"), ROWS, "Read."], ours(sdk, "run", "--", ROWS, "Read.")
    assert "row6" in compare(sdk, own, on_ours, [call("row9")], revision)
