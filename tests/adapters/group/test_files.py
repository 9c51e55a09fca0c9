"""A group made from a host's file, whose restrictions bind it."""

import json
import logging
import sys

import pytest

from mcp_adapters import (
    ConfigError,
    ConnectionLost,
    FileCredentials,
    LoginRequired,
    OAuth,
    ProtocolError,
    RemoteError,
    Stderr,
    threads,
)
from mcp_adapters.app.context import BlockingContext
from tests.adapters.app.suite.ways import served
from tests.adapters.oauth.client.loopback import browse, protected, served_issuer, trusting

from .conftest import PATIENT, eventually, names, next_event, shop


@pytest.fixture(scope="module")
def url():
    server = shop("db")
    server.tool(lambda: "dropped", name="drop")
    server.resource("db://items/secret", name="secret")(lambda: "secret")

    @server.tool
    def tenant(ctx: BlockingContext) -> str:
        return ctx.headers.get("x-tenant")

    with served(server, "threads") as url:
        yield url


def assert_refused(group, method, *args, **keywords):
    with pytest.raises(RemoteError, match=r"Unknown|not found") as caught:
        getattr(group, method)(*args, **keywords)
    assert caught.value.code == -32602


def test_what_a_file_denies_is_neither_listed_nor_reached(make, url, tmp_path):
    deny = ["drop", "greet", "db://items/secret"]
    entry = {"url": url, "oauth": False, "headers": {"X-Tenant": "t"}, "deny": deny}
    (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"db": entry}}))
    group = make(path)
    assert_refused(group, "call_tool", "db__drop")
    assert_refused(group, "start_tool", "db__DROP")
    assert_refused(group, "get_prompt", "db__greet", {"name": "x"})
    assert_refused(group, "complete", "name", prompt="db__greet")
    for uri in ("db://items/secret", "db://items/%73ecret"):
        assert_refused(group, "read_resource", uri)
        assert_refused(group, "subscribe", uri)
    assert sorted(names(group.tools())) == ["db__tenant", "db__who"]
    assert (group.prompts(), names(group.resources()), group.tool("db__drop")) == ([], ["today"], None)
    assert group.call_tool("db__tenant").text == "t"
    assert group.read_resource("db://items/1").contents[0].text == "db item 1"


def test_an_allow_list_hides_all_else_in_a_file_and_in_an_added_entry(url, tmp_path):
    (path := tmp_path / "config.toml").write_text(
        f'[mcp_servers.db]\nurl = "{url}"\noauth = false\nenabled_tools = ["who"]\n'
        '[mcp_servers.off]\ncommand = "x"\nenabled = false\n'
    )
    with threads.ClientGroup(str(path), limits=PATIENT) as group:
        group.add("more", {"url": url, "oauth": False, "allow": ["drop"]})
        assert (names(group.tools()), list(group.servers)) == (["db__who", "more__drop"], ["db", "more"])
        assert group.resources() == group.resource_templates() == group.prompts() == []
        assert_refused(group, "call_tool", "db__drop")
        assert_refused(group, "read_resource", "notes://today")


def test_a_restriction_that_cannot_be_honoured_keeps_its_server_from_starting(tmp_path):
    started = tmp_path / "started"
    entry = {
        "command": sys.executable,
        "args": ["-c", f"open({str(started)!r}, 'w')"],
        "sandboxEnabled": True,
    }
    with threads.ClientGroup({"boxed": entry, "a": shop("a")}, limits=PATIENT) as group:
        assert (names(tools := group.tools()), tools.stale) == (["a__who"], True)
        boxed = group.servers["boxed"]
        assert (boxed.state, type(boxed.last_error), boxed.client) == ("down", ConfigError, None)
        with pytest.raises(ConnectionLost, match="sandbox"):
            group.call_tool("boxed__x")
        with pytest.raises(ConfigError, match="sandbox"):
            group.restart("boxed")
        with pytest.raises(ConfigError, match="sandbox"):
            group.add("other", entry)
    assert not started.exists()


def test_a_file_that_cannot_be_used_or_has_access_rules_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"missing\.json"):
        threads.ClientGroup(tmp_path / "missing.json")
    with pytest.raises(ConfigError, match="access"):
        threads.ClientGroup({"mcpServers": {"a": {"command": "x"}}, "gateway": {"access": []}})


def test_an_entrys_secret_is_hidden_in_errors_events_and_logs(caplog):
    caplog.set_level(logging.INFO, "mcp_adapters")
    program = "import os, sys; sys.exit('bad key ' + os.environ['API_KEY'])"
    entry = {"command": sys.executable, "args": ["-c", program], "env": {"API_KEY": "sk-0123456789"}}
    group = threads.ClientGroup({"mcpServers": {"a": entry}}, limits=PATIENT)
    events = group.events()
    with group:
        with pytest.raises(ConnectionLost) as caught:
            group.call_tool("a__x")
        said = str(caught.value), str(group.servers["a"].last_error), next_event(events, Stderr).event.line
    assert all("bad key [hidden]" in text for text in said)
    assert "a: stderr: bad key [hidden]" in caplog.messages and "a: Disconnected" in caplog.text
    assert "sk-0123456789" not in caplog.text


def test_a_url_is_down_until_its_login_is_stored_and_its_token_stays_out_of_errors():
    async def blurt() -> str:
        raise ProtocolError(1, f"Upstream refused {next(iter(issuer.access))}")

    with (
        served_issuer() as issuer,
        protected(trusting(issuer), tools=[blurt]) as far,
        threads.ClientGroup({"servers": {"far": {"url": far}}}, limits=PATIENT) as group,
    ):
        assert group.tools().stale and isinstance(group.servers["far"].last_error, LoginRequired)
        OAuth(open_browser=browse, store=FileCredentials()).login(far)
        eventually(lambda: not group.tools().stale)
        assert group.call_tool("far__whoami").text == "ada"
        with pytest.raises(RemoteError, match=r"refused \[hidden\]"):
            group.call_tool("far__blurt")
