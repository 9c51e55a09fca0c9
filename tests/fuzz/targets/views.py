"""A tool's `_meta.ui` from a server, and then its view. No policy can add to a Content-Security-Policy."""

from mcp_core.extensions import apps
from mcp_core.gateway.claims import Claims
from mcp_core.gateway.naming import unmark, uri_prefix
from mcp_core.gateway.spec import BackendSpec
from tests.fuzz.inputs import as_json, values

URI = "ui://shop/cart.html"
POLICY = {"connect_domains": ["https://a.test"], "permissions": ["camera"], "prefers_border": True}
WORDS = rb'"ui/resourceUri": "frameDomains": "domain": "blob": "model" ; , \n \u2028 \ud800 mcp.b/'.split()


def seeds():
    tool = {"name": "cart", "_meta": apps.tool_meta(URI, ["app"])}
    for body in ({"text": "<p>"}, {"blob": "PHA+"}):
        page = {"uri": URI, "mimeType": apps.MIME_TYPE, "_meta": apps.view_meta(URI, POLICY), **body}
        yield as_json(tool) + b"\n" + as_json({"contents": [page]})


def check(data):
    tool, result = (each if type(each) is dict else {} for each in values(data, 2))
    if uri := apps.view_uri(tool):
        moved = Claims(frozenset([uri]), moved=frozenset([uri])).tool(tool, BackendSpec(name="b"))
        assert unmark(uri_prefix("b"), apps.view_uri(moved)) == uri != apps.view_uri(moved)
        assert (apps.for_model(moved), apps.for_app(moved)) == (apps.for_model(tool), apps.for_app(tool))
    try:
        view = apps.AppView.from_result(URI, result)
    except ValueError:
        return
    origins = [each for key, listed in view.policy.items() if key.endswith("_domains") for each in listed]
    assert all(each.split() == [each] and set(each).isdisjoint(";,'\"") for each in origins)
    page = {"mimeType": apps.MIME_TYPE, "text": view.html, "_meta": apps.view_meta(URI, view.policy)}
    assert apps.AppView.from_result(URI, {"contents": [page]}) == view
