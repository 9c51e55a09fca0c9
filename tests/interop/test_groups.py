"""A group of an official SDK's server and one of ours."""

import pytest

from mcp_adapters import CatalogChanged, Logged, asking_server
from tests import peers
from tests.adapters.group.conftest import groups, names, next_event, shop

from .sites import site_fixture

site = site_fixture("server")


def answer(question):
    return {"action": "accept", "content": {"name": asking_server()}}


@pytest.mark.parametrize("runtime", ["asyncio", "trio", "threads"])
def test_lists_calls_and_questions_cross_a_group(site, runtime):
    url, revision = site
    with groups(runtime, revisions=[revision], on_elicit=answer) as make:
        group = make({"ours": shop("ours"), "sdk": url})
        before, events = group.tools(), group.events()
        assert {group.server_of(tool) for tool in before} == {"ours", "sdk"} and not before.stale
        assert group.servers["sdk"].client.revision == revision
        assert not group.call_tool("sdk__grow", {"name": runtime}).is_error
        after = group.tools()
        assert set(names(after)) - set(names(before)) == {f"sdk__{runtime}"}
        assert after.version > before.version
        while f"sdk__{runtime}" not in next_event(events, CatalogChanged, "sdk").event.added:
            pass
        assert group.call_tool("sdk__elicit").text == "sdk is 30"
        assert not group.call_tool("sdk__shrink", {"name": runtime}).is_error
        group.restart("sdk")
        assert names(group.tools()) == names(before)


@pytest.mark.parametrize(("runtime", "revision"), [("trio", "2026-07-28"), ("threads", "2025-11-25")])
def test_prompts_resources_and_completion_of_a_python_subprocess(runtime, revision):
    with groups(runtime, revisions=[revision]) as make:
        group = make({"ours": shop("ours"), "sdk": peers.script("sdk_v2_server.py")})
        events, reports = group.events(), []
        assert group.complete("name", "A", prompt="sdk__greet").values == ["Ada", "Alan"]
        assert group.get_prompt("sdk__greet", {"name": "Bo"}).messages[0].content.text == "Hello, Bo"
        assert [each.uri for each in group.resources()] == ["notes://today", "mcp.sdk+notes://today"]
        assert group.read_resource("mcp.sdk+notes://today").contents[0].text == "sunny"
        assert group.call_tool("sdk__count", on_progress=reports.append).text == "done"
        assert [report.progress for report in reports] == [1, 2, 3]
        assert next_event(events, Logged).server == "sdk"
