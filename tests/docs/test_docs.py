import json
import os
import re
import subprocess
import sys
from pathlib import Path

import anyio
import attrs
import pytest

from mcp_adapters import Client, Limits

from . import pages
from .pages import PAGES, ROOT, blocks

EXAMPLES = ROOT / "docs" / "examples"
LOOK_UPS = ["looking up bolts", "looking up nuts"]
PRINTS = {
    "agent_host.py": [
        "build runs in the background",
        "meanwhile: ['build']",
        "asked: Sign the build?",
        "done: Built and signed.",
    ],
    "selectors_client.py": ["HELLO"],
    "background.py": ["started build", "asked: Sign the build?", "completed Built and signed."],
    "host.py": [
        "tools: ['publish']",
        "asked: Publish Q3?",
        "Published Q3.",
        "tools: ['publish', 'retract']",
        "Retracted Q3.",
    ],
    "tool_loop.py": [*LOOK_UPS, "2026-07-28 Order more nuts.", *LOOK_UPS, "2025-11-25 Order more nuts."],
}
# See tests/ecosystem, test_embedding.py and tests/adapters/stores.
NEEDS_A_URL = ["aiohttp_server.py", "httpx_client.py", "serverless.py"]
SERVES = {
    "embedded.py": ("shout", {"text": "hi"}, "HI"),
    "reports.py": ("publish", {"title": "Q3"}, "Left alone."),
}


def python(*arguments):
    """Run as a reader would: from the root, with the environment active."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_every_block_runs_and_prints_what_the_page_shows(page):
    assert json.loads(python(pages.__file__, page)) == [shown for _, _, shown in blocks(page)]


def test_every_example_is_run_here():
    assert {path.name for path in EXAMPLES.glob("*.py")} == {*PRINTS, *SERVES, *NEEDS_A_URL}


@pytest.mark.parametrize("name", PRINTS)
def test_an_example_prints_what_it_should(name):
    assert python(EXAMPLES / name).splitlines() == PRINTS[name]


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
@pytest.mark.parametrize("name", SERVES)
def test_an_example_server_answers(name, revision):
    tool, arguments, expected = SERVES[name]

    async def call():
        command = [sys.executable, EXAMPLES / name]
        async with Client(command, revisions=[revision], on_elicit=lambda _: {"action": "decline"}) as client:
            return await client.call_tool(tool, arguments)

    assert anyio.run(call).text == expected


def test_the_readme_shows_the_server_that_its_host_starts():
    _, source, _ = blocks(ROOT / "README.md")[0]
    assert source == "# docs/examples/reports.py\n" + (EXAMPLES / "reports.py").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_page_of_limits_gives_every_default():
    text = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    units = {"": 1, "s": 1, "KiB": 2**10, "MiB": 2**20}
    rows = re.findall(r"^\| `(\w+)` \| ([\d,.]+) ?(\w*) \|", text, re.MULTILINE)
    stated = {name: float(number.replace(",", "")) * units[unit] for name, number, unit in rows}
    assert stated == attrs.asdict(Limits())
