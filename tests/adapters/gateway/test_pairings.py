"""Each era of client with each era of backend, over pipes and over HTTP."""

import contextlib
import sys

import pytest

from mcp_adapters import threads
from tests.adapters.cli.commands import CLI

from .running import BACKEND, ERAS, PATIENT, backend, http_gateway, listening, save, wait_for

pytestmark = pytest.mark.xdist_group("gateway-pairings")

WAYS = [f"{transport}-{era}" for transport in ("stdio", "http") for era in ERAS]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("backends"), {}
    with contextlib.ExitStack() as stack:
        for era in ERAS:
            command = [sys.executable, BACKEND, "--revision", era, "--http"]
            found[f"http-{era}"] = {"url": stack.enter_context(listening(command, folder / era))}
            found[f"stdio-{era}"] = backend("--revision", era)
        yield found


def answer(question):
    return {"action": "accept", "content": {"name": "Ada"}}


@pytest.fixture(scope="module", params=WAYS)
def client(request, servers, tmp_path_factory):
    transport, _, era = request.param.partition("-")
    config = save(tmp_path_factory.mktemp("gateway") / "host.json", **servers)
    command = [*CLI, "gateway", config, *PATIENT]
    with (
        http_gateway(config) if transport == "http" else contextlib.nullcontext() as url,
        threads.Client(url or command, revisions=[era], on_elicit=answer) as client,
    ):
        wait_for(lambda: {tool.name.partition("__")[0] for tool in client.tools()} == {*WAYS})
        yield client


@pytest.mark.parametrize("way", WAYS)
def test_progress_is_relayed(client, way, tmp_path):
    def take(report):
        reports.append(report)
        if report.progress == 3:
            heard.touch()

    # A task's progress has a stream of its own in this era, which its result could overtake.
    reports, heard, tool = [], tmp_path / "heard", client.tool(f"{way}__count")
    arguments = {"until": str(heard)} if tool.execution else {}
    assert client.call_tool(tool.name, arguments, on_progress=take).text == "done"
    assert [(report.progress, report.total) for report in reports] == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize("way", WAYS)
def test_elicitation_is_relayed(client, way):
    assert client.call_tool(f"{way}__ask").text == "Hello, Ada"


@pytest.mark.parametrize("way", WAYS)
def test_a_task_is_relayed_with_its_question(client, way):
    call = client.start_tool(f"{way}__ask_as_task")
    assert call.result().text == "Hello, Ada"
    assert call.task_id is not None


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("tool", ["hang", "hang_as_task"])
def test_cancellation_reaches_the_backends_handler(client, way, tool, request):
    key = {"key": request.node.name}
    call = client.start_tool(f"{way}__{tool}", key)
    # The gateway's task has its id before the backend has the call, so only progress shows a running handler.
    wait_for(lambda: call.progress and (tool == "hang" or call.task_id))
    call.cancel()
    assert client.call_tool(f"{way}__await_cancellation", key, timeout=20).text == "cancelled"
