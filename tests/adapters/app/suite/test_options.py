"""What an author controls: schemas, the order of lists, the text of errors, and what describes things."""

import pytest

from mcp_adapters import Misuse, Server
from mcp_core import RemoteError
from tests.peers import bent


def find(name: bent.Name, limit: int = 10) -> bent.Page:
    return bent.Page(limit)


def test_a_tool_can_do_without_an_output_schema(server, connect):
    server.add_tool(find, output_schema=False)
    server.add_tool(bent.returning(complex, [1]), output_schema=False)
    client = connect(server)
    assert [tool.output_schema for tool in client.tools()] == [None, None]
    result = client.call_tool("find", {"name": "Ada"})
    assert (result.text, result.structured_content) == ('{"size":10}', {"size": 10})
    assert client.call_tool("tool").text == "[1]"


def test_an_edited_schema_is_published_and_holds(server, connect):
    def edit(schema):
        schema["properties"]["limit"]["maximum"] = 50
        del schema["additionalProperties"]

    server.add_tool(find, input_schema=edit, output_schema=lambda schema: schema | {"title": "A page"})
    client = connect(server)
    tool = client.tool("find")
    assert tool.input_schema["properties"]["limit"] == {"type": "integer", "default": 10, "maximum": 50}
    assert "additionalProperties" not in tool.input_schema
    assert tool.output_schema["title"] == "A page"
    assert client.call_tool("find", {"name": bent.ZOE, "limit": "50"}).structured_content == {"size": 50}
    assert "maximum" in client.call_tool("find", {"name": "Ada", "limit": 51}).text
    assert "'other'" in client.call_tool("find", {"name": "Ada", "other": 1}).text


def test_what_an_edit_removes_still_holds_and_pydantic_keeps_its_say(server, connect):
    def book(who: bent.Person, page: bent.Page, visit: bent.Visit | None = None) -> str:
        return f"{who.tags} {page.size}"

    def slim(schema):
        del schema["properties"]["who"]["properties"]["name"]["title"]
        schema["properties"]["page"] = {"type": "object"}

    def narrow(schema):
        schema["properties"]["who"]["properties"]["name"]["enum"] = ["Ada"]

    server.add_tool(book, input_schema=slim)
    server.add_tool(book, name="narrow", input_schema=narrow)
    client, who = connect(server), {"name": bent.ZOE, "tags": "a,b"}
    assert client.call_tool("book", {"who": who, "page": {"size": "5"}}).text == "['a', 'b'] 5"
    assert "page.size" in client.call_tool("book", {"who": who, "page": {"size": []}}).text
    assert "Ada" in client.call_tool("narrow", {"who": {"name": "Bo"}, "page": {}}).text


def test_lists_can_keep_the_order_of_definition_while_they_change(connect):
    server = Server("s", order="definition", page_size=2)
    for name in "zmyab":
        server.add_tool(find, name=name)
        server.add_prompt(find, name=name)
        server.add_resource(lambda: "", f"a://{name}", name=name)
        server.add_resource(lambda x: "", f"a://{name}/{{x}}", name=name)
    client = connect(server)
    for listed in (client.tools(), client.prompts(), client.resources(), client.resource_templates()):
        assert "".join(item.name for item in listed) == "zmyab"

    page, seen = client.request("tools/list"), ""
    server.remove_tool("m")
    server.add_tool(find, name="c")
    server.add_tool(find, name="m")
    server.add_tool(find, name="z", title="Replaced")
    server.remove_tool("y")
    while True:
        seen += "".join(item["name"] for item in page["tools"])
        if "nextCursor" not in page:
            break
        page = client.request("tools/list", {"cursor": page["nextCursor"]})
    assert seen == "zmabc"


def test_an_exceptions_text_can_be_shown_and_is_still_logged(connect, logged_errors):
    def fail():
        raise ExceptionGroup("both", [FileNotFoundError("no report.txt"), TimeoutError()])

    server = Server("s", show_errors=True)
    server.add_tool(fail)
    server.add_prompt(fail)
    client = connect(server)
    result = client.call_tool("fail")
    assert (result.is_error, result.text) == (
        True,
        "fail failed: FileNotFoundError: no report.txt; TimeoutError",
    )
    with pytest.raises(RemoteError, match="no report"):
        client.get_prompt("fail")
    assert "Traceback" in logged_errors()


def test_a_server_has_a_description_and_a_website(connect):
    info = connect(Server("s", description="Sells soup.", website_url="https://soup.example")).server_info
    assert (info["description"], info["websiteUrl"]) == ("Sells soup.", "https://soup.example")


def test_a_resources_meta_is_on_its_contents(server, connect):
    meta = {"ui": {"prefersBorder": True}}
    server.add_resource(lambda: "<p>", "ui://page", meta=meta)
    server.add_resource(lambda name: b"\0", "ui://images/{name}", meta=meta)
    server.add_resource(lambda: "", "ui://bare")
    client = connect(server)
    read = [client.read_resource(uri).contents[0].meta for uri in ("ui://page", "ui://images/a", "ui://bare")]
    assert read == [meta, meta, None]


def test_a_mistaken_option_is_named():
    with pytest.raises(Misuse, match='"refuse" or "ignore"'):
        Server("s", unknown_arguments="drop")
    with pytest.raises(Misuse, match='"name" or "definition"'):
        Server("s", order="defined")
    with pytest.raises(TypeError, match="returns None or an object's schema, not False"):
        Server("s").add_tool(find, input_schema=lambda schema: schema.pop("additionalProperties"))
