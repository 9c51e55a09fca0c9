"""Skills and Apps with the official SDKs: both ways, directly and through the gateway."""

import json
import subprocess

import pytest

from mcp_adapters import threads
from mcp_core.extensions import apps
from tests.adapters.cli.commands import CLI
from tests.adapters.extensions.folders import URI, refunds
from tests.adapters.gateway.running import PATIENT, entry, save
from tests.peers import script

VIEW = "ui://view/main.html"
PROGRAMS = {"python": "sdk_v2_extended.py", "typescript": "ts_skills.cjs"}
pytestmark = pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])


def served(name, tmp_path):
    """A server's command, and what a client should see of its skill."""
    files = refunds(folder := tmp_path / name, name)
    command = script("our_extended.py") if name == "ours" else script(PROGRAMS[name], "serve")
    return [*command, str(folder)], [sorted(content.hex() for content in files.values()), 3]


def view_of(name):
    return [f"<p>{name}", ["https://api.test"], f"{name} True"]


def seen_by(client, revision, command):
    if client != "ours":
        done = subprocess.run(
            script(PROGRAMS[client], "use", revision, *command), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
    seen = {"skills": {}, "views": {}}
    with threads.Client(command, revisions=[revision], extensions=apps.SUPPORT) as ours:
        for listed in ours.skills():
            skill = ours.get_skill(listed.uri)
            assert skill == listed
            files = sorted(ours.read_skill(skill, uri).content.hex() for uri in skill.files)
            seen["skills"][skill.uri] = [files, len(ours.read_directory(skill.root).resources)]
        for tool in filter(apps.for_model, ours.tools()):
            view = ours.read_view(tool)
            seen["views"][view.uri] = [
                view.html,
                view.policy["connect_domains"],
                ours.call_tool(tool.name).text,
            ]
    return seen


@pytest.mark.parametrize(
    ("client", "server"),
    [("ours", "python"), ("ours", "typescript"), ("python", "ours"), ("typescript", "ours")],
)
def test_a_client_verifies_a_servers_skill_and_finds_its_view(client, server, revision, tmp_path):
    command, skill = served(server, tmp_path)
    seen = seen_by(client, revision, command)
    assert seen["skills"] == {URI: skill}
    assert seen.get("views", {}) == ({} if "typescript" in (client, server) else {VIEW: view_of(server)})


@pytest.mark.parametrize("client", ["ours", *PROGRAMS])
def test_the_gateway_keeps_the_same_skill_and_view_of_three_servers_apart(client, revision, tmp_path):
    servers = {name: served(name, tmp_path) for name in ("ours", *PROGRAMS)}
    entries = {name: entry(command) for name, (command, _) in servers.items()}
    config = save(tmp_path / "servers.json", **entries)
    seen = seen_by(client, revision, [*CLI, "gateway", config, *PATIENT])
    assert seen["skills"] == {
        URI: servers["ours"][1],
        **{f"skill://mcp.{name}/refunds/SKILL.md": servers[name][1] for name in PROGRAMS},
    }
    if client != "typescript":
        assert seen["views"] == {VIEW: view_of("ours"), "ui://mcp.python/view/main.html": view_of("python")}
