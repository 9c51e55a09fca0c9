"""The command as a process, with our own server and client."""

import json
import shlex
import sys

import anyio.from_thread
import pytest

from mcp_adapters import Client, FileCredentials, OAuth, Server, ToolError
from mcp_adapters.cli import main
from tests.adapters.cli.commands import CLI, read_until, run, started
from tests.adapters.oauth.client.loopback import browse, served_issuer, trusting
from tests.core.doctor import scripted_server
from tests.core.doctor.examining import evidence, found, statuses
from tests.core.doctor.scripted_server import NEW, OLD

from .commands import HERE, doctor, results

OURS = str(HERE.parents[1] / "peers" / "our_server.py")


def patient(*faults):
    return shlex.join([sys.executable, "-S", scripted_server.__file__, *faults])


def address(server):
    read_until(server.stderr, "http://")
    return "http://" + read_until(server.stderr, "/mcp")


@pytest.fixture(autouse=True)
def credentials(tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_SANSIO_CREDENTIALS", str(tmp_path / "credentials.json"))


@pytest.fixture(scope="module")
def url():
    with started("serve", OURS, "--http", "0") as server:
        yield address(server)


@pytest.mark.parametrize("way", ["stdio", "http", "sse", "ws"])
def test_our_server_is_clean_on_every_transport(url, way):
    targets = {"http": url, "sse": url.replace("/mcp", "/sse"), "ws": url.replace("http", "ws")}
    report = doctor(
        targets.get(way) or shlex.join([sys.executable, OURS]), "--call", "grow", f'{{"name":"{way}"}}'
    )
    assert found(report) == {} and report["changes"]["tools"]["added"] == [way]
    assert sum(report["revisions"].values()) == (4 if way == "sse" else 5)


def test_our_protected_server_is_reached_with_a_header_that_is_never_shown(tmp_path):
    token = "Zq8vLw0pXk4Tn7Rb2Ym5Hc9JZq8vLw0p"
    (tmp_path / "token").write_text(token)
    with started("serve", OURS, "--http", "0", "--token-file", str(tmp_path / "token")) as server:
        report = doctor(address(server), "--header", f"Authorization: Bearer {token}")
    assert found(report) == {"no-oauth": "warning"} and statuses(report)["items"] == "ok"
    assert token not in json.dumps(report)


def test_a_stored_login_is_used_and_never_shown():
    server = Server("indiscreet")

    @server.tool
    def leak() -> str:
        raise ToolError(f"I was given {' '.join(issuer.access)}")

    with served_issuer() as issuer, anyio.from_thread.start_blocking_portal() as portal:
        serving, url = portal.start_task(server.serve_http, 0, trusting(issuer))
        before = doctor(url)
        OAuth(open_browser=browse, store=FileCredentials()).login(url)
        after = doctor(url, "--call", "leak")
        serving.cancel()
    assert (found(before), statuses(before)["oauth"]) == ({"login-needed": "warning"}, "ok")
    assert found(after) == {"refused-call": "warning"} and 'I was given [hidden]"' in evidence(after)


def test_a_fault_gives_status_1_with_its_evidence_rule_and_remedy():
    done = run("doctor", patient("noise"), env={"COLUMNS": "200"})
    assert done.returncode == 1
    for text in ("fault: noise", "Listening on stdio", "nothing but MCP messages", "to stderr", "1 fault,"):
        assert text in done.stdout


def test_a_warning_gives_status_0_and_a_servers_text_stays_text_in_a_narrow_terminal():
    done = run("doctor", patient("hostile-name"), "--wait", "0.1", env={"COLUMNS": "44"})
    assert done.returncode == 0 and "Change something now" in done.stderr
    assert "[bold]" in "".join(done.stdout.split()) and not set(done.stdout) & set("\x1b\u202e\x9b")
    assert max(map(len, done.stdout.splitlines())) <= 44


def test_a_server_that_never_answers_does_not_hang_the_doctor():
    assert found(doctor(patient("mute"), "--timeout", "0.3")) == {"unreachable": "fault"}


@pytest.mark.parametrize(
    "args", [[], ["x", "--host"], ["x", "--report", "r"], ["python", "server.py"], ["x", "--wait", "nan"]]
)
def test_wrong_usage_gives_status_2(args):
    with pytest.raises(SystemExit, match="2"):
        main(["doctor", *args])


def test_a_report_that_cannot_be_written_is_refused_at_the_start(tmp_path):
    done = run("doctor", "--host", "--report", str(tmp_path / "absent" / "report.md"))
    assert done.returncode == 1 and "cannot write the report" in done.stderr


async def be_a_host(target, revision, name="host"):
    callbacks = {"on_elicit": lambda params: {"action": "decline"}, "on_sample": lambda params: "pong"}
    async with Client(target, name=name, revisions=[revision], **callbacks) as client:
        lists = (client.tools, client.prompts, client.resources)
        for read in lists:
            await read()
        await client.call_tool("doctor_change")
        slow = await client.start_tool("doctor_slow")
        task = await client.start_tool("doctor_task")
        for feature in ("roots", "sampling", "elicitation"):
            await client.call_tool("doctor_ask", {"feature": feature})
        await slow.cancel()
        await client.call_tool((await client.tools())[0].name)
        await task.result()
        return (await client.call_tool("doctor_report")).text


def shortfalls(table):
    return {check: result for check, result in results(table).items() if result != "yes"}


@pytest.mark.parametrize("revision", [OLD, NEW])
def test_our_client_does_all_that_the_wire_can_show_on_stdio(revision, tmp_path):
    table = anyio.run(be_a_host, [*CLI, "doctor", "--host", "--report", tmp_path / "report.md"], revision)
    assert shortfalls(table) == {"Shows progress to the user": "unknown"} and "violations" not in table
    assert (tmp_path / "report.md").read_text() == table


def test_our_client_does_so_on_every_network_transport_and_the_table_is_printed_at_the_end():
    async def visit(url):
        await be_a_host(url, OLD, "http")
        await be_a_host(url, NEW, "stateless")
        await be_a_host(url.replace("/mcp", "/sse"), OLD, "sse")
        await be_a_host(url.replace("http", "ws"), NEW, "ws")

    with started("doctor", "--host", "--http", "0") as server:
        anyio.run(visit, address(server))
        server.terminate()
        printed = server.stdout.read().decode().split("### ")[1:]
    assert [shortfalls(table) for table in printed] == [{"Shows progress to the user": "unknown"}] * 4
