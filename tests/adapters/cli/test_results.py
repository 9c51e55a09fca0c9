import json
import os
import shlex
import sys

import pytest

from mcp_adapters.cli import main

from .commands import SAMPLE, run, started


def assert_only_text(output):
    assert not set(output) & set("\x1b\x07\x9b\u202e")
    assert "[red]x[/blue]" in output
    assert ":smile:" in output


def test_list_as_json_is_the_four_lists_in_wire_form():
    lists = json.loads(run("list", SAMPLE, "--json").stdout)
    assert list(lists) == ["tools", "prompts", "resources", "resourceTemplates"]
    echo = next(tool for tool in lists["tools"] if tool["name"] == "echo")
    assert echo["inputSchema"]["required"] == ["value"]
    assert lists["resourceTemplates"][0]["uriTemplate"] == "bytes://{count}"


HALF_BROKEN = """
import json, sys
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}, "prompts": {}}},
    "tools/list": {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]},
}
for message in map(json.loads, sys.stdin):
    result = RESULTS.get(message["method"])
    reply = {"result": result} if result else {"error": {"code": -32603, "message": "no database"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""


def test_one_list_that_fails_is_named_and_does_not_hide_the_others():
    done = run("list", shlex.join([sys.executable, "-c", HALF_BROKEN]), "--json", "--quiet")
    lists = json.loads(done.stdout)
    assert lists["tools"][0]["name"] == "t" and "prompts" not in lists
    assert done.returncode == 1
    assert done.stderr == "Error: could not list the prompts: no database (error -32603)\n"


@pytest.mark.parametrize("width", [40, 160])
def test_list_fits_the_width_and_shows_markup_as_text(width):
    output = run("list", SAMPLE, env={"COLUMNS": str(width)}).stdout
    assert max(map(len, output.splitlines())) <= width
    assert "value:object, repeat?:integer" in output
    assert "surroundings" in output
    assert_only_text(output.replace("\n    ", ""))


def test_json_keeps_big_integers_and_lone_surrogates_from_stdin():
    value = {"big": 2**80 + 1, "cut": "a\ud83d"}
    done = run("call", SAMPLE, "echo", "-", "--json", input=json.dumps({"value": value}))
    assert done.returncode == 0
    assert json.loads(done.stdout)["structuredContent"] == value


def test_logs_and_progress_go_to_stderr_and_nothing_steers_the_terminal():
    done = run("call", SAMPLE, "hostile")
    assert done.stdout.splitlines()[1:] == ["\tsecond line"]
    assert_only_text(done.stdout)
    lines = done.stderr.splitlines()
    assert sorted(line.split()[0] for line in lines) == ["[info]", "[progress]", "[stderr]"]
    for line in lines:
        assert_only_text(line)


def test_an_error_result_is_written_and_fails_the_command():
    done = run("call", SAMPLE, "refuse", "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["isError"] is True


def test_the_server_gets_the_environment_the_roots_and_the_revision(tmp_path):
    options = ("--json", "--root", str(tmp_path), "--revision", "2025-06-18")
    done = run("call", SAMPLE, "surroundings", *options, env={"SAMPLE_VARIABLE": "set"})
    assert json.loads(done.stdout)["structuredContent"] == {
        "variable": "set",
        "roots": [tmp_path.resolve().as_uri()],
        "revision": "2025-06-18",
    }


def test_read_describes_binary_content_and_saves_it_exactly(tmp_path):
    assert "200 bytes" in run("read", SAMPLE, "bytes://200").stdout
    assert run("read", SAMPLE, "bytes://200", "-o", str(tmp_path / "out")).stdout == ""
    assert (tmp_path / "out").read_bytes() == bytes(range(200))


def test_read_writes_exact_content_to_a_pipe_and_not_to_a_terminal():
    with started("read", SAMPLE, "bytes://200", "-o", "-") as process:
        assert process.stdout.read() == bytes(range(200))
    ours, theirs = os.openpty()
    with started("read", SAMPLE, "bytes://200", "-o", "-", stdout=theirs) as process:
        assert b"is for a pipe" in process.stderr.read()
        assert process.wait() == 2
    os.close(ours)
    os.close(theirs)


def test_a_target_that_is_a_file_may_have_spaces_in_its_path(tmp_path):
    program = tmp_path / "my server"
    program.write_text(f"#!/bin/sh\nexec {SAMPLE}\n")
    program.chmod(0o700)
    assert run("list", str(program)).stdout.startswith("sample 1.0")


def test_a_configuration_goes_with_its_option_and_shows_what_backends_print(tmp_path):
    config = tmp_path / "servers.json"
    config.write_text(json.dumps({"mcpServers": {"north": {"command": SAMPLE}}}))
    assert "goes with --config" in run("list", str(config)).stderr
    lines = run("call", "--config", str(config), "north__hostile").stderr.splitlines()
    assert sorted(line.split()[0] for line in lines) == ["[info]", "[progress]", "[stderr]"]
    assert any(line.startswith("[stderr] north: ") for line in lines)


def test_prompt_shows_each_message_under_its_role():
    done = run("prompt", SAMPLE, "greet", '{"name": "Ada", "times": 2}')
    assert done.stdout == "user:\nHello, Ada!Hello, Ada!\n"


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("list", "no-such-program-here"), "was not found"),
        (("list", "localhost:8000/mcp"), "put http:// or https:// in front"),
        (
            ("list", shlex.join([sys.executable, "-c", "exit('no config')"])),
            "status 1; it last wrote: no config",
        ),
        (("list", shlex.join([sys.executable, "-c", ""])), "does it call server.run()?"),
        (("call", SAMPLE, "die"), "status 3; it last wrote: last words"),
        (("call", SAMPLE, "ecko"), "did you mean echo?"),
    ],
)
def test_a_failure_is_one_line_that_names_the_cause(args, cause):
    done = run(*args, "--quiet")
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("nonsense",), "No such command 'nonsense'. The commands are demo, list,"),
        (("list", sys.executable, "app.py"), "put all of it in quotes"),
        (("list", sys.executable, "-m", "app"), "put all of it in quotes"),
        (("call", sys.executable, "app.py", "echo"), "put all of it in quotes"),
        (("call", SAMPLE, "echo", "hi"), "write one object, such as"),
        (("list", ""), "empty"),
        (("list", "ftp://user:s3cret@127.0.0.1/"), "must start with"),
        (("serve", "app.py", "--http", "nowhere"), "HOST:PORT"),
        (("serve", "app.py", "--allow-origin", "https://app.test"), "need --http"),
        (("serve", "app.py", "--http", "0", "--public-url", "nowhere"), "--public-url: it must start with"),
        (("list", "python 'open"), "cannot be split"),
        (("list", SAMPLE, "--timeout", "nan"), "above zero"),
        (("list", SAMPLE, "--root", "no/such/folder"), "no/such/folder"),
        (("list", SAMPLE, "--revision", "1999"), "2026-07-28"),
        (("call", SAMPLE, "echo", "{oops"), "not JSON"),
        (("call", SAMPLE, "echo", '{"n": NaN}'), "NaN"),
        (("call", SAMPLE, "echo", "[1]"), "JSON object"),
        (("list", SAMPLE, "--header", "Key: s3cret"), "URL"),
        (("list", SAMPLE, "--header", "Bearer s3cret"), "Name: value"),
        (("list", SAMPLE, "--header", "Key: s3cret\r\nOther: 1"), "Name: value"),
        (("list", SAMPLE, "--header", "Key:", "s3cret"), "in quotes"),
    ],
)
def test_wrong_usage_has_status_two_and_repeats_no_secret(args, cause, capsys):
    with pytest.raises(SystemExit) as ended:
        main(args)
    output, errors = capsys.readouterr()
    assert (ended.value.code, output) == (2, "")
    assert cause in errors
    assert "s3cret" not in errors


def test_a_closed_stdout_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    with started("list", SAMPLE, stdout=writing) as process:
        os.close(writing)
        assert process.stderr.read() == b""
        assert process.wait() == 0


def test_the_demo_observes_all_five_things():
    done = run("demo", env={"COLUMNS": "200"})
    assert (done.returncode, done.stderr) == (0, "")
    for fact in (
        "added 12 tools",
        "gave 22.05",
        "8/8",
        "handler was cancelled",
        "5 tools, where there were 18",
    ):
        assert fact in done.stdout
    assert "1 notice and 1 refresh" in done.stdout
