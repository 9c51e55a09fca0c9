import json
import os
import subprocess
import sys

import pytest

from mcp_adapters.telemetry.exporting import export_spans
from mcp_core import Misuse
from tests.adapters.cli.commands import CLI, run

SERVER = """
from mcp_adapters import Server
server = Server("test")
server.add_tool(lambda: "done", name="work")
"""
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "traceparent": f"00-{1:032x}-{2:016x}-01",
}


@pytest.fixture(autouse=True)
def no_settings_of_the_user(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "served.py").write_text(SERVER)
    return str(tmp_path / "served.py")


@pytest.mark.parametrize(("command", "tool"), [("serve", "work"), ("gateway", "shop__work")])
def test_otel_exports_as_the_variables_say_and_keeps_off_the_wire(command, tool, file, tmp_path):
    config = tmp_path / "config.json"
    config.write_text(
        json.dumps({"mcpServers": {"shop": {"command": CLI[0], "args": [*CLI[1:], "serve", file]}}})
    )
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "_meta": META}}
    done = run(
        *(command, file if command == "serve" else str(config), "--otel"),
        input=json.dumps(request) + "\n",
        env={"OTEL_TRACES_EXPORTER": "console", "OTEL_SERVICE_NAME": "till"},
    )
    assert json.loads(done.stdout)["result"]["content"][0]["text"] == "done"
    for expected in (f'"name": "tools/call {tool}"', f'"parent_id": "0x{2:016x}"', '"service.name": "till"'):
        assert expected in done.stderr


def test_an_unknown_exporter_stops_the_command(file):
    done = run("serve", file, "--otel", env={"OTEL_TRACES_EXPORTER": "pigeon"})
    assert done.returncode == 1
    assert "OTEL_TRACES_EXPORTER names pigeon" in done.stderr


@pytest.mark.parametrize(
    ("protocol", "advice"), [("grpc", "opentelemetry-exporter-otlp-proto-grpc"), ("smoke", "not smoke")]
)
def test_a_protocol_that_cannot_be_used_is_named(monkeypatch, protocol, advice):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    with pytest.raises(Misuse, match=advice):
        export_spans()


def test_a_missing_sdk_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(Misuse, match="exporting spans needs the extra otel"):
        export_spans()


def test_nothing_is_imported_until_it_is_switched_on():
    program = f"""{SERVER}
import sys
import mcp_adapters.cli.commands.gateway
from mcp_adapters import Client, threads
with threads.Client(server) as client:
    client.call_tool("work")
print([name for name in sys.modules if name.startswith(("opentelemetry", "mcp_adapters.telemetry"))])
sys.modules["opentelemetry"] = None
try:
    Client(server, telemetry=True)
except ValueError as error:
    print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60).splitlines()
    assert lines == [
        "[]",
        "telemetry needs the extra otel: in a clone of mcp-sansio, run pip install '.[otel]'",
    ]
