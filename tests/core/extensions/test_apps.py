"""Apps in the core: the metadata of tools and views."""

import base64

import pytest

from mcp_core import Misuse, ProtocolError
from mcp_core.extensions import apps
from mcp_core.models import Tool
from mcp_core.vendors import ModelTools

URI = "ui://shop/cart.html"


def tool(meta, name="t"):
    return {"name": name, "inputSchema": {"type": "object"}, "_meta": meta}


@pytest.mark.parametrize("form", [dict, Tool.from_wire])
@pytest.mark.parametrize(
    ("meta", "view", "model", "app"),
    [
        (None, None, True, True),
        (apps.tool_meta(URI), URI, True, True),
        (apps.tool_meta(None, ["app"]), None, False, True),
        (apps.tool_meta(URI, "model"), URI, True, False),
        ({"ui/resourceUri": URI}, URI, True, True),
        ({"ui": {"resourceUri": 5, "visibility": {}}}, None, False, False),
    ],
)
def test_a_tool_tells_its_view_and_who_may_call_it(form, meta, view, model, app):
    one = form(tool(meta))
    assert (apps.view_uri(one), apps.for_model(one), apps.for_app(one)) == (view, model, app)


def test_a_model_neither_sees_nor_calls_a_tool_that_is_only_for_the_app():
    tools = ModelTools([tool(None, "cart"), tool(apps.tool_meta(URI, ["app"]), "refresh")], "anthropic")
    assert [each["name"] for each in tools.definitions] == ["cart"]
    with pytest.raises(ProtocolError, match="Unknown tool"):
        tools.call("refresh", {})


def test_support_takes_the_html_type():
    assert apps.supported(apps.SUPPORT)
    assert not any(apps.supported({apps.IDENTIFIER: given}) for given in (None, {}, {"mimeTypes": ["a/b"]}))


def test_a_policy_is_read_as_it_was_written():
    policy = {"connect_domains": ["https://a.test"], "permissions": ["camera"], "prefers_border": False}
    meta = apps.view_meta(URI, policy)
    csp = {"connectDomains": ["https://a.test"]}
    assert meta == {"ui": {"csp": csp, "permissions": {"camera": {}}, "prefersBorder": False}}
    for body in ({"text": "<p>"}, {"blob": base64.b64encode(b"<p>").decode()}):
        result = {"contents": [{"mimeType": apps.MIME_TYPE, "_meta": meta, **body}]}
        assert apps.AppView.from_result(URI, result) == apps.AppView(URI, "<p>", policy)


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ({"mimeType": "text/html", "text": ""}, "no contents of the type"),
        ({}, "neither text nor a blob"),
        ({"text": "", "_meta": {"ui": {"csp": {"frameDomains": ["a; script-src *"]}}}}, "one word"),
    ],
)
def test_what_is_no_safe_view_is_refused(part, cause):
    with pytest.raises(ValueError, match=cause):
        apps.AppView.from_result(URI, {"contents": [{"mimeType": apps.MIME_TYPE, **part}]})


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: apps.tool_meta("https://a.test"), "starts with ui://"),
        (lambda: apps.tool_meta(URI, ["user"]), '"model", "app" or both'),
        (lambda: apps.view_meta(URI, {"connect_domains": "https://a.test"}), "must be a list"),
        (lambda: apps.view_meta(URI, {"csp": {}}), "has no csp"),
        (lambda: apps.view_meta(URI, {"permissions": ["usb"]}), "no permission usb"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(make, cause):
    with pytest.raises(Misuse, match=cause):
        make()


def test_structured_content_that_stands_alone_is_given_as_text_too():
    assert apps.tools.with_text({"structuredContent": {"n": 1}})["content"][0]["text"] == '{"n": 1}'
    assert apps.tools.with_text({"content": []}) == {"content": []}
