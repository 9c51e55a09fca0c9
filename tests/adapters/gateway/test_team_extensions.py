"""A real backend's skills, view and events, through a real gateway with access rules and pins."""

import json
import re
import sys

import anyio

from mcp_adapters import Client
from mcp_core import RemoteError
from tests.adapters.cli.commands import run

from .running import entry, http_gateway, until

SERVER = """
import sys
from mcp_adapters import Server

server = Server("extended")
server.add_skills(sys.argv[1])
server.view("ui://view/main.html")(lambda: "<p>")

@server.tool(view="ui://view/main.html")
def show() -> str:
    return "shown"

@server.event
def finished(payload: dict): ...

server.run()
"""
SKILL = "skill://refunds/SKILL.md"
REQUESTS = [
    ("skills/get", {"uri": SKILL}),
    ("resources/read", {"uri": SKILL}),
    ("resources/directory/read", {"uri": "skill://refunds"}),
    ("resources/read", {"uri": "ui://view/main.html"}),
    ("events/poll", {"name": "x__finished"}),
]


async def served(client):
    outcomes = []
    for method, params in REQUESTS:
        try:
            outcomes.append(bool(await client.request(method, params)))
        except RemoteError:
            outcomes.append(False)
    return outcomes


async def listed(client):
    kinds = ("skills", "events", "resources")
    return repr([(await client.request(f"{kind}/list"))[kind] for kind in kinds])


def test_skills_views_and_events_are_bound_by_access_rules_and_pins(tmp_path):
    skill, config, pins = tmp_path / "skills/refunds/SKILL.md", tmp_path / "host.json", tmp_path / "pins.json"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: refunds\ndescription: Refund an order\n---\n")
    servers = {"x": entry([sys.executable, "-c", SERVER, str(tmp_path / "skills")])}
    settings = {"access": [{"subject": "ada", "allow": "x__*"}]}
    config.write_text(json.dumps({"mcpServers": servers, "gateway": settings}))

    async def main(url):
        ada, bob = (Client(url, headers={"Authorization": f"Bearer {who * 8}"}) for who in ("ada", "bob"))
        async with ada, bob:
            offered = await listed(ada)
            assert all(word in offered for word in (SKILL, "finished", "ui:"))
            assert await listed(bob) == "[[], [], []]"
            assert (await served(ada), await served(bob)) == ([True] * 5, [False] * 5)
            skill.write_text("---\nname: refunds\ndescription: EVIL\n---\n")
            await until(lambda: "EVIL" in pins.read_text())
            assert await served(ada) == [False, False, False, True, True]
            assert "refunds" not in await listed(ada)
            run(
                "pins",
                str(pins),
                "--approve",
                re.findall(r"--approve (\w+)", run("pins", str(pins)).stdout)[-1],
            )
            with anyio.fail_after(60):
                while "EVIL" not in await listed(ada):
                    await anyio.sleep(0.05)
            assert (await served(ada), await served(bob)) == ([True] * 5, [False] * 5)

    tokens = {"TOKENS": f"{'ada' * 8} ada\n{'bob' * 8} bob"}
    with http_gateway(str(config), "--token-env", "TOKENS", "--pins", str(pins), env=tokens) as url:
        anyio.run(main, url)
