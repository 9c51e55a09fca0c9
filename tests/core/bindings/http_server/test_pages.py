"""Routes, probes, the choice of transports, and what a call keeps of its request."""

import pytest

from mcp_core import InputRequired, Misuse, ToolError
from mcp_core.actions import Routed
from mcp_core.bindings.http_server.pages import Route
from mcp_core.bindings.http_server.status import Meter, health_page, metrics_page
from mcp_core.http import HttpSettings

from .site import Session, Site, hello, raw


def with_route(settings=None, **limits):
    site = Site(settings, **limits)
    site.http.routes["/hook"] = Route("target", ("POST", "PUT"))
    return site


def routed(site):
    return [action for action in site.actions if isinstance(action, Routed)]


def test_a_route_is_answered_by_the_driver():
    site = with_route()
    visit = site.ask("POST", b"a=1", target="/hook/", content_type="text/plain")
    [action] = routed(site)
    assert (action.target, action.body, visit.status) == ("target", b"a=1", None)
    action.answer(201, {"content-type": "text/html", "x-a": "b"}, b"<p>", now=site.now)
    assert (visit.status, visit.pull()) == (201, b"<p>")
    assert visit.headers == {"content-type": "text/html", "x-a": "b", "content-length": "3"}
    site.assert_empty()


@pytest.mark.parametrize("limits", [{"running_calls": 1}, {"server_bytes": 5000}], ids=str)
def test_a_route_counts_against_the_limits_until_it_is_answered_even_if_its_client_has_left(limits):
    site = with_route(**limits)
    site.ask("PUT", bytes(3000), target="/hook").leave()
    refused = site.ask("PUT", bytes(3000), target="/hook")
    assert refused.status == 503 and next(iter(limits)) in refused.error()["message"]
    routed(site)[0].answer(200, {}, b"", now=site.now)
    assert site.ask("PUT", bytes(3000), target="/hook").status is None


def test_a_preflight_names_the_methods_of_the_route():
    visit = with_route({"allowed_origins": "*"}).ask("OPTIONS", target="/hook", origin="https://a.example")
    assert visit.headers["access-control-allow-methods"] == "POST, PUT"


@pytest.mark.parametrize(
    "host, status",
    [
        *((host, 200) for host in ("10.0.0.7", "10.0.0.7:8000", "[fd00::7]:8000", "localhost", None)),
        *((host, 421) for host in ("a.example", "10.0.0.7.example", "10.0.0.7@a.example", "167772167")),
    ],
)
def test_a_probe_may_name_the_machine_by_address(host, status):
    site = Site()
    site.http.pages["/health"] = health_page(lambda _: {"status": "ok"})
    assert site.ask("GET", target="/health/", host=host).status == status


def test_an_address_opens_nothing_but_reading_the_two_pages():
    site = Site()
    site.http.routes["/health"] = Route(None, ("GET", "POST"))
    assert site.ask("POST", target="/health", host="10.0.0.7").status == 421
    assert site.ask("GET", target="/health", host="10.0.0.7", origin="http://10.0.0.7").status == 403
    assert site.post(hello(), target="/mcp?/health", host="10.0.0.7").status == 421
    assert routed(site) == []


def test_a_response_has_the_date_of_the_wall_clock():
    site = Site()
    site.hub.set_wall_clock(784111777.5, now=site.now)
    socket = site.connect(raw(hello()))
    socket.pull()
    site.wait(2)
    dates = [response.headers["date"] for response in socket.send(raw(line="GET /x HTTP/1.1")).responses()]
    assert dates == ["Sun, 06 Nov 1994 08:49:37 GMT", "Sun, 06 Nov 1994 08:49:39 GMT"]


@pytest.mark.parametrize("transports", [[], ["stdio"], "https"])
def test_transports_that_do_not_exist_are_refused(transports):
    with pytest.raises(Misuse, match="http, sse, websocket"):
        HttpSettings(transports=transports)


@pytest.mark.parametrize("transport", ["http", "sse", "websocket"])
def test_a_transport_that_is_turned_off_says_which_are_on(transport):
    site = Site({"transports": transport})
    visits = {
        "http": site.post(hello()),
        "sse": site.ask("GET", target="/sse"),
        "websocket": site.open("GET"),
    }
    assert (site.http.upgrade(visits["websocket"].channel) is not None) == (transport == "websocket")
    assert visits.pop(transport).status != 404
    for visit in visits.values():
        assert visit.status == 404 and visit.error()["message"].endswith(f"has: {transport}")


def test_the_headers_that_a_call_keeps_count_against_the_limits():
    session = Session(connection_bytes=10_000)
    _, call = session.call(x_pad="x" * 6000)
    assert call.headers["X-Pad"] == "x" * 6000
    assert (
        "connection_bytes"
        in session.post(
            {**hello(), "method": "tools/call", "params": {"name": "t"}}, x_pad="x" * 6000
        ).error()["message"]
    )


def test_the_meter_tells_outcomes_apart():
    session = Session()
    meter, (_, call) = Meter(session.site.hub), session.call()
    session.site.http.pages["/metrics"] = metrics_page(lambda _: meter.metrics())
    for outcome in ({}, {"isError": True}, ToolError("no"), InputRequired()):
        meter.count(call, outcome, 0.5)
    assert "mcp_server_open_calls 1\n" in meter.metrics()
    session.ask("DELETE")
    meter.count(call, {}, 0.5)
    lines = session.site.ask("GET", target="/metrics").pull().decode().splitlines()
    assert [line[-1] for line in lines if line.startswith("mcp_server_calls_total")] == ["1", "2", "1", "1"]
    assert 'mcp_server_call_seconds_total{method="tools/call"} 2.5' in lines
