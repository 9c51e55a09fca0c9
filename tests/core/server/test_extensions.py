"""One `Extension` on both sides. Its shapes are those of the Skills and Events extensions."""

import pytest

from mcp_core import (
    CatalogChanged,
    Entry,
    Extension,
    Hub,
    Misuse,
    Notified,
    Principal,
    Provided,
    RemoteError,
    list_kind,
)
from mcp_core.protocol.extensions import check_method
from mcp_core.testing import Pair
from mcp_core.trace import Recorder
from tests import spec
from tests.core.replicas.fleet import Caller, Fleet
from tests.core.trace.recording import replayed

from .transcript import ALL, ERAS, NEW, Wire

RANG = "notifications/bells/rang"
BELLS = list_kind(
    "bells", "bells/list", "name", notice="notifications/bells/list_changed", filter="bellsChanged"
)
BOOKS = list_kind("books", "books/list", "uri")
TOWN = Extension(
    "com.example/town",
    {"listChanged": True},
    {"resources/directory/read": "read"},
    [BELLS, BOOKS],
    {"rings": RANG},
)
each_era = pytest.mark.parametrize("revision", ERAS)


def town(revision, *, late=False, hub=None, **options):
    pair = Pair(hub or Hub({"name": "s"}, seed=b"s", page_size=2), revisions=[revision], **options)
    pair.hub.add_extension(TOWN, now=0)
    if late:
        pair.wait(pair.client.read_list("tools", now=0))
    pair.client.add_extension(TOWN, now=0)
    return pair


def read(pair, kind):
    return [*pair.wait(pair.client.read_list(kind, now=pair.now))[kind]]


@each_era
def test_an_extensions_list_is_paged_announced_and_replayed_like_the_tools(revision):
    on_server, on_client = Recorder(), Recorder()
    pair = town(revision, hub=on_server.hub({"name": "s"}, seed=b"s", page_size=2), session=on_client.client)
    assert read(pair, "bells") == []
    for name in "abcde":
        pair.hub.put(Entry(BELLS, {"name": name}), now=0)
    pair.advance(1)
    assert [a for a in pair.client_actions if type(a) is CatalogChanged] == [
        CatalogChanged("bells", [*"abcde"], [], [])
    ]
    pair.close()
    assert "CatalogChanged" in [action["action"] for action in replayed(on_client.take())]
    assert BELLS.notice in str(replayed(on_server.take()))


@each_era
def test_a_list_with_no_notice_is_fetched_for_each_read_and_obeys_views_and_providers(revision):
    pair = town(revision, handler=lambda call: Provided({"books": [{"uri": "b://given"}, {"uri": "b://x"}]}))
    assert read(pair, "books") == []
    pair.hub.put(Entry(BOOKS, {"uri": "b://kept"}), now=0)
    pair.hub.set_provider("shelf", "books", "shelf", now=0)
    pair.hub.set_visibility(lambda principal, kind, item: item["uri"] != "b://x", now=0)
    assert read(pair, "books") == [{"uri": "b://kept"}, {"uri": "b://given"}]


@pytest.mark.parametrize(("revision", "late"), [*((era, False) for era in ERAS), (NEW, True)])
def test_a_broadcast_reaches_only_a_client_that_asked(revision, late):
    pair = town(revision, late=late)
    pair.advance(1)
    pair.hub.broadcast(RANG, {"times": 3}, now=pair.now)
    pair.advance(1)
    assert [a.params["times"] for a in pair.client_actions if type(a) is Notified] == [3]
    stranger = Wire(revision).listen()
    stranger.hub.add_extension(TOWN, now=0)
    stranger.hub.broadcast(RANG, {}, now=0)
    stranger.hub.put(Entry(BELLS, {"name": "a"}), now=0)
    assert stranger.read(after=1) == []


def test_broadcasts_and_changes_cross_replicas():
    fleet = Fleet()
    a, b = fleet.start(), fleet.start()
    for replica in (a, b):
        replica.hub.add_extension(TOWN, now=0)
    listen = Caller(fleet, NEW, b).ask(
        b, "subscriptions/listen", notifications={"rings": True, "bellsChanged": True}
    )
    a.hub.broadcast(RANG, {}, now=0)
    a.put(Entry(BELLS, {"name": "a"}))
    fleet.advance(1)
    assert listen.notices[1:] == ["bells/rang", "bells/list_changed"]


def test_a_broadcast_about_an_entry_reaches_only_those_who_may_see_it():
    fleet = Fleet()
    a, b = fleet.start(), fleet.start()
    for replica in (a, b):
        replica.hub.add_extension(TOWN, now=0)
        replica.hub.set_visibility(lambda principal, kind, item: item["name"] == principal.subject, now=0)
    listens = [
        Caller(fleet, NEW, at, Principal(who)).ask(at, "subscriptions/listen", notifications={"rings": True})
        for at in (a, b)
        for who in ("ann", "bob")
    ]
    a.hub.broadcast(RANG, {}, about=Entry(BELLS, {"name": "ann"}), now=fleet.clock.now)
    fleet.advance(1)
    assert [listen.notices[1:] for listen in listens] == [["bells/rang"], []] * 2


@each_era
def test_methods_need_the_clients_declaration_only_if_it_is_required(revision):
    wire = Wire(revision)
    wire.hub.add_extension(TOWN, now=0)
    assert wire.start("resources/directory/read").target == "read"
    wire.hub.add_extension(
        Extension(TOWN.identifier, methods=TOWN.methods, lists=[BOOKS], required=True), now=0
    )
    for method, code in [
        ("resources/directory/read", -32021),
        ("books/list", -32021),
        ("bells/list", -32601),
    ]:
        wire.request(method)
        assert wire.one()["error"]["code"] == code


@each_era
def test_a_withdrawn_extension_takes_its_lists_along(revision):
    pair = town(revision)
    pair.hub.put(Entry(BELLS, {"name": "a"}), now=0)
    assert read(pair, "bells")
    pair.hub.set_extension(TOWN.identifier, None)
    pair.advance(1)
    assert read(pair, "bells") == []
    with pytest.raises(RemoteError, match="Method not found"):
        pair.wait(pair.client.request("bells/list", now=pair.now))


def test_mistakes_are_named():
    hub = Hub({"name": "s"}, seed=b"s")
    with pytest.raises(Misuse, match="call add_extension first"):
        hub.put(Entry(BELLS, {"name": "a"}), now=0)
    with pytest.raises(Misuse, match="has a filter for"):
        hub.broadcast(RANG, {}, now=0)
    hub.add_extension(TOWN, now=0)
    with pytest.raises(Misuse, match="both have books"):
        hub.add_extension(Extension("com.example/other", lists=[BOOKS]), now=0)
    with pytest.raises(Misuse, match="the protocol's own"):
        Extension("com.example/other", filters={"taskIds": RANG})
    with pytest.raises(Misuse, match="a name of its own"):
        list_kind("tools", "a/list", "name")


@pytest.mark.parametrize("revision", ALL)
def test_every_method_of_the_protocol_is_reserved(revision):
    schema = spec.schema(revision)
    definitions = (schema.get("$defs") or schema["definitions"]).values()
    names = {each.get("properties", {}).get("method", {}).get("const") for each in definitions} - {None}
    assert len(names) > 15
    for name in names:
        with pytest.raises(Misuse):
            check_method(name)
