"""What a newcomer gets wrong is refused where it is written, in words that lead to the mend."""

import importlib
import sys

import anyio
import pytest

from mcp_adapters import ClientCredentials, Command, Context, HttpError, JwtVerifier, Misuse, OAuth, Server
from mcp_adapters.threads import Client

URL = "http://127.0.0.1:1/mcp"


def ping(): ...


class Shop:
    def buy(self, count: int): ...


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: Server("s", limits={"rounds": 3}), "limits must be of the type Limits, not dict"),
        (lambda: Client(URL, limits={"rounds": 3}), "limits must be of the type Limits, not dict"),
        (lambda: Server("s").run(http=0, settings={"public_url": URL}), "type HttpSettings, not dict"),
        (lambda: Server("s").remove_tool(ping), "type str, not function"),
        (lambda: Client(URL, tls=False), "ssl.SSLContext, not bool"),
        (lambda: Client(URL, auth="s3cret"), "goes in headers="),
        (lambda: Client(URL, on_elicit={"action": "accept"}), "must be functions"),
        (lambda: Command("python", ["server.py"]), "are one list"),
        (lambda: Command("python", env={"PORT": 80}), "PORT must be of the type str, not int"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(mistake, cause):
    with pytest.raises(Misuse, match=cause):
        mistake()


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_run_inside_an_event_loop_names_what_to_await(backend):
    async def main():
        Server("s").run()

    with pytest.raises(Misuse, match="await serve_stdio"):
        anyio.run(main, backend=backend)


def test_a_hint_that_no_host_would_read_is_refused():
    with pytest.raises(TypeError, match="write destructiveHint"):
        Server("s").add_tool(ping, annotations={"destructive_hint": True})


def test_a_method_is_a_tool_only_once_it_is_bound():
    server = Server("s")
    server.add_tool(Shop().buy)
    with pytest.raises(TypeError, match="method of an instance"):
        server.add_tool(Shop.buy)


def test_a_class_of_the_official_sdk_does_not_pass_for_data(logged_errors):
    from mcp.server import mcpserver
    from mcp.types import TextContent

    def annotated() -> list[TextContent]: ...
    def with_context(ctx: mcpserver.Context): ...

    server = Server("s")
    for function in (annotated, with_context):
        with pytest.raises(TypeError, match="of the official SDK"):
            server.add_tool(function)
    server.add_tool(lambda: TextContent(type="text", text="hi"), name="bare")
    with Client(server) as client:
        assert client.call_tool("bare").is_error
    assert "TextContent is a class of the official SDK" in logged_errors()


def test_a_question_without_its_key_says_so_in_the_log(logged_errors):
    server = Server("s")

    @server.tool
    def ask(ctx: Context):
        ctx.elicit("Sure?", {"type": "object", "properties": {}})

    with Client(server, on_elicit=print) as client:
        assert client.call_tool("ask").is_error
    assert "starts with a key" in logged_errors()


@pytest.mark.parametrize(
    ("package", "use", "extra"),
    [
        ("trio", lambda: Server("s").run(backend="trio"), "trio"),
        ("jwt", lambda: JwtVerifier("https://login.example"), "auth"),
        ("jwt", lambda: OAuth(dpop=True), "auth"),
        ("cryptography", lambda: ClientCredentials(client_id="a", private_key="pem"), "auth"),
        ("hypothesis", lambda: importlib.import_module("mcp_core.testing.strategies"), "testing"),
    ],
)
def test_a_missing_extra_gives_the_command_that_installs_it(package, use, extra, monkeypatch):
    with pytest.raises((Misuse, ImportError)) as raised, monkeypatch.context() as patch:
        patch.setitem(sys.modules, package, None)
        patch.delitem(sys.modules, "mcp_core.testing.strategies", raising=False)
        use()
    assert f"in a clone of mcp-sansio, run pip install '.[{extra}]'" in str(raised.value)


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ('{"jsonrpc":"2.0","error":{"code":-32600,"message":"Try /mcp\\u001b"}}', r"Try /mcp\x1b"),
        ('{"error":"invalid_token"}', '{"error":"invalid_token"}'),
        ("Not found", "Not found"),
    ],
)
def test_an_http_error_shows_the_sentence_in_its_body(body, shown):
    assert str(HttpError(404, body)) == f"HTTP 404: {shown}"
