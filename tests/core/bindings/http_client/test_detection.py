"""Finding the era and the transport behind a URL."""

import pytest

from mcp_core import BadResponse, CallTimeout, CatalogChanged, ConnectionLost, HttpError, Violation
from tests.machines import tables

from .site import DONE, ERAS, LEGACY, NEW, OLD, error, names

ALL = [*ERAS, LEGACY]


@pytest.fixture(autouse=True)
def _transitions_follow_their_tables():
    with tables.enforced():
        yield


@pytest.mark.parametrize("era", ALL)
def test_each_kind_of_server_is_found_and_called(connect, era):
    site = connect(era)
    assert site.client.revision.name == era
    assert site.do("call_tool", "t").outcome["content"] == []


@pytest.mark.parametrize(
    ("status", "body"),
    [(400, b""), (400, error(-32000)), (400, error(-32600, id="server-error")), (404, b"<html>"), (405, b"")],
)
def test_a_refusal_that_is_not_modern_leads_to_the_handshake(connect, status, body):
    site = connect(OLD, held=["server/discover"])
    site.take("server/discover").respond(status, body)
    assert site.client.revision.name == OLD
    assert "mcp-method" not in site.sent("initialize")[0].headers


@pytest.mark.parametrize("step", ["initialize", "GET"])
@pytest.mark.parametrize("status", [401, 403, 407, 429, 500, 502, 503, None])
def test_nothing_is_inferred_from_credentials_load_or_the_network(connect, step, status):
    site = connect(LEGACY, held=[step])
    exchange = site.take(step)
    site.down, before = status is None, {sent.method for sent in site.log}
    exchange.respond(status, error(-32601, id=exchange.id)) if status else exchange.cut()
    assert site.log[-1].method == step and {sent.method for sent in site.log} == before
    assert site.ready.outcome.status == status if status else isinstance(site.ready.outcome, ConnectionLost)


@pytest.mark.parametrize("status", [200, 202, 204])
def test_a_probe_that_is_accepted_and_not_answered_leads_to_the_handshake(connect, status):
    site = connect(OLD, held=["server/discover"])
    site.take("server/discover").respond(status)
    assert site.client.revision.name == OLD


def test_a_server_that_ignores_the_probe_gets_the_handshake_after_five_seconds(connect):
    site = connect(OLD, held=["server/discover"])
    site.wait(4.9)
    assert not site.sent("initialize")
    site.wait(0.2)
    assert site.client.revision.name == OLD and not site.take("server/discover").open


@pytest.mark.parametrize("speaks_both", [False, True])
def test_a_server_that_was_only_slow_is_spoken_to_in_the_new_era(connect, speaks_both):
    site = connect(NEW, held=["server/discover", "initialize"])
    site.wait(20)
    site.serve(site.take("server/discover"))
    site.era = OLD if speaks_both else NEW
    site.serve(site.take("initialize"))
    assert site.client.revision.name == NEW and site.binding.session_id is None


def test_silence_alone_settles_no_era(connect):
    site = connect(OLD, held=["server/discover", "initialize"])
    site.wait(60)
    assert isinstance(site.ready.outcome, CallTimeout)


def test_a_probe_that_the_network_fails_late_does_not_wait_for_the_handshake(connect):
    site = connect(OLD, held=["server/discover", "initialize"])
    site.wait(10)
    site.take("server/discover").respond(504)
    assert site.ready.outcome.status == 504


def test_a_server_that_says_it_is_unavailable_is_not_tried_with_the_handshake(connect):
    site = connect(OLD, held=["server/discover"])
    site.take("server/discover").respond(503, b"Back soon.")
    assert site.ready.outcome.status == 503 and not site.sent("initialize")


DOUBTFUL = [
    *((status, body) for status in (401, 403, 429, 500, 502) for body in (b"", error(-32601))),
    *((400, error(code)) for code in (-32020, -32021, -32022)),
    (400, error(-32022, data={"supported": []})),
]


@pytest.mark.parametrize("era", [OLD, LEGACY])
@pytest.mark.parametrize(("status", "body"), DOUBTFUL)
def test_a_refusal_of_the_probe_alone_leads_to_the_handshake_and_is_not_remembered(
    connect, era, status, body
):
    site = connect(era, held=["server/discover"])
    site.take("server/discover").respond(status, body)
    assert site.client.revision.name == era
    assert [violation.rule for violation in site.seen(Violation)] == ["refused-probe"]
    site.restart()
    site.do("ping")
    site.wait(1)
    assert site.take("server/discover").open


@pytest.mark.parametrize(("status", "body"), DOUBTFUL)
def test_a_modern_server_whose_refusal_passes_is_probed_again_and_one_that_lasts_is_reported(
    connect, status, body
):
    passing, lasting = (connect(NEW, held=["server/discover"]) for _ in range(2))
    for site in (passing, lasting):
        site.take("server/discover").respond(status, body)
    passing.serve(passing.take("server/discover"))
    lasting.take("server/discover").respond(status, body)
    assert passing.client.revision.name == NEW and not passing.seen(Violation)
    assert isinstance(lasting.ready.outcome, Exception) and len(lasting.sent("initialize")) == 1


def test_a_server_that_refuses_everybody_gets_one_handshake(connect):
    site = connect(OLD, held=["server/discover", "initialize"])
    site.take("server/discover").respond(401)
    site.take("initialize").respond(401, b"a key is needed")
    assert str(site.ready.outcome) == "HTTP 401: a key is needed" and len(site.log) == 2


def test_a_slow_refusal_of_the_probe_lets_the_handshake_finish(connect):
    site = connect(OLD, held=["server/discover", "initialize"])
    site.wait(6)
    site.take("server/discover").respond(401)
    site.serve(site.take("initialize"))
    assert site.client.revision.name == OLD


@pytest.mark.parametrize("begun", [False, True])
def test_a_probe_whose_connection_breaks_says_nothing_of_the_era(connect, begun):
    site = connect(OLD, held=["server/discover"])
    probe = site.take("server/discover")
    (probe.head() if begun else probe).cut()
    assert isinstance(site.ready.outcome, ConnectionLost) and not site.sent("initialize")


def test_a_probe_whose_stream_ends_with_no_response_leads_to_the_handshake(connect):
    site = connect(OLD, held=["server/discover"])
    site.take("server/discover").head().end()
    assert site.client.revision.name == OLD


@pytest.mark.parametrize("versions", [[], ["2099-01-01"]])
def test_a_server_that_lists_none_of_our_revisions_may_still_take_the_handshake(connect, versions):
    site = connect(OLD, held=["server/discover"])
    site.take("server/discover").answer({"supportedVersions": versions})
    assert site.client.revision.name == OLD


@pytest.mark.parametrize("status", [406, 415, 422, 501])
def test_a_legacy_stream_is_found_whichever_status_refuses_the_post(connect, status):
    site = connect(LEGACY, held=["initialize"])
    site.held.clear()
    site.take("initialize").respond(status)
    assert site.client.revision.name == LEGACY


def test_a_wrong_url_is_reported_with_what_the_post_got(connect):
    site = connect(OLD, held=["server/discover", "initialize", "GET"])
    site.take("server/discover").respond(404)
    site.take("initialize").respond(404, b"no such page")
    site.take("GET").respond(200, b"<html>", {"content-type": "text/html"})
    assert str(site.ready.outcome) == "HTTP 404: no such page"


@pytest.mark.parametrize("quietly", [False, True])
@pytest.mark.parametrize("after", ALL)
@pytest.mark.parametrize("before", ALL)
@pytest.mark.parametrize("action", [("call_tool", "t"), ("ping",)])
def test_a_call_follows_a_server_that_changes_era(connect, before, after, quietly, action):
    site = connect(before)
    site.do("read_list", "tools")
    site.restart(after, quietly=quietly)
    call = site.do(*action)
    site.wait(1)
    assert isinstance(call.outcome, dict)
    assert site.client.revision.name == after


@pytest.mark.parametrize("after", ALL)
@pytest.mark.parametrize("before", ALL)
def test_a_watcher_follows_a_server_that_changes_era(connect, before, after):
    site = connect(before)
    site.do("watch")
    site.tools = [{"name": "new", "inputSchema": {"type": "object"}}]
    site.restart(after)
    site.wait(2)
    assert site.seen(CatalogChanged)[-1].added == ["new"]
    assert site.client.revision.name == after and site.stream.open


def test_a_list_that_is_refused_for_its_revision_starts_a_new_agreement(connect):
    site = connect(NEW, held=["tools/list"])
    read = site.do("read_list", "tools")
    site.era, site.held = OLD, set()
    site.take("tools/list").respond(400, error(-32022, data={"supported": [OLD]}))
    site.wait(0)
    assert names(read) == ["t"] and site.client.revision.name == OLD


def test_a_remembered_handshake_that_gets_a_header_mismatch_is_followed_by_a_probe(connect):
    site = connect(OLD)
    site.restart(NEW, quietly=True)
    site.held = {"initialize"}
    call = site.do("ping")
    site.take("initialize").respond(400, error(-32020))
    assert isinstance(call.outcome, dict)


def test_a_legacy_server_that_streams_for_any_method_is_found(connect):
    site = connect(LEGACY, held=["server/discover"])
    probe = site.take("server/discover").head().data(b"event: endpoint\ndata: /m\n\n")
    assert site.client.revision.name == LEGACY and not probe.open


@pytest.mark.parametrize(
    ("named", "override", "target"),
    [("messages?s=1", None, "/p/messages?s=1"), ("/messages?s=1", "/p/messages", "/p/messages?s=1")],
)
def test_a_legacy_endpoint_is_resolved_or_overridden(connect, named, override, target):
    site = connect(LEGACY, url="http://mcp.test/p/sse", held=["GET"], binding={"message_path": override})
    site.take("GET").head().data(f"event: endpoint\ndata: {named}\n\n".encode())
    assert site.sent("initialize")[1].target == target


@pytest.mark.parametrize("named", ["http://other.test/m", "//mcp.test:81/m", "http://[", "ftp://mcp.test/"])
def test_a_legacy_endpoint_on_another_origin_gets_nothing(connect, named):
    site = connect(LEGACY, held=["GET"])
    site.take("GET").head().data(f"event: endpoint\ndata: {named}\n\n".encode())
    assert isinstance(site.ready.outcome, BadResponse) and site.log[-1].verb == "GET"


def test_a_legacy_stream_that_names_no_endpoint_is_given_up(connect):
    site = connect(LEGACY, held=["GET"])
    stream = site.take("GET").head()
    site.wait(5)
    assert isinstance(site.ready.outcome, HttpError) and not stream.open


def test_each_new_legacy_stream_gets_a_handshake_and_no_replay(connect):
    site = connect(LEGACY)
    lost, exchange = site.start_call()
    exchange.respond(202)
    site.held.clear()
    site.restart()
    later = site.do("call_tool", "t")
    site.wait(1)
    assert isinstance(lost.outcome, ConnectionLost) and later.outcome["content"] == DONE["content"]
    assert len(site.sent("tools/call")) == 2 and len(site.sent("notifications/initialized")) == 2
