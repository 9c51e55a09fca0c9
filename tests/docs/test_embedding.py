import ast
import re

import pytest

import mcp_core
import mcp_core.http
import mcp_core.testing
from mcp_core.testing import strategies
from tests.adapters.cli.test_http import served

from . import diagrams
from .pages import ROOT
from .test_docs import EXAMPLES, python


def test_the_diagrams_are_those_of_the_live_tables():
    page = diagrams.PAGE.read_text(encoding="utf-8")
    assert sorted(diagrams.BLOCK.findall(page)) == sorted(diagrams.TABLES)
    assert page == diagrams.redrawn(), "run: python -m tests.docs.diagrams"


@pytest.mark.parametrize(
    "name", ["selectors_client.py", "httpx_client.py", "agent_host.py", "embedded.py", "aiohttp_server.py"]
)
def test_an_example_uses_only_the_public_core(name):
    public = {"mcp_core": mcp_core.__all__, "mcp_core.http": mcp_core.http.__all__}
    for node in ast.walk(ast.parse((EXAMPLES / name).read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mcp_"):
            assert {alias.name for alias in node.names} <= {*public[node.module]}
        elif isinstance(node, ast.Import):
            assert not any(alias.name.startswith("mcp_") for alias in node.names)
        elif isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_") or node.attr.endswith("__")


def test_the_http_example_speaks_both_http_transports_and_reports_a_failure():
    with served(EXAMPLES / "reports.py") as url:
        for target in (url, url.removesuffix("mcp") + "sse"):
            assert python(EXAMPLES / "httpx_client.py", target) == "['publish']\n"
        assert "404" in python(EXAMPLES / "httpx_client.py", url + "/nowhere")


def test_the_selectors_example_moves_more_than_a_pipe_holds_and_outlives_its_server():
    script = f"""
import os, sys
sys.path.insert(0, {str(EXAMPLES)!r})
from selectors_client import *
pipe = PipeClient([sys.executable, {str(EXAMPLES / "embedded.py")!r}])
session = ClientSession({{"name": "test"}}, seed=b"seed", link=pipe)
pipe.start(session, now=clock())
calls = [session.call_tool("shout", {{"text": "a" * 10**6}}, now=clock()) for _ in range(4)]
for event in events(session):
    if len(calls) == 4 and all(call.outcome for call in calls):
        pipe.channel.tag.kill()
        calls.append(None)
    elif type(event).__name__ == "Disconnected":
        calls[4] = session.call_tool("shout", {{"text": "again"}}, now=clock())
    elif len(calls) == 5 and calls[4] and calls[4].outcome:
        session.close(now=clock())
print([len(call.outcome["content"][0]["text"]) for call in calls])
"""
    assert python("-c", script) == f"{[10**6] * 4 + [5]}\n"


def test_the_page_on_testing_names_the_whole_kit():
    words = set(re.findall(r"`(\w+)", (ROOT / "docs" / "testing.md").read_text(encoding="utf-8")))
    assert {*mcp_core.testing.__all__, *strategies.__all__} <= words
