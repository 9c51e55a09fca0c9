"""Two users of two real replicas, in front of a shared backend and an isolated one whose URIs clash."""

import contextlib
import json
import pathlib
import sys
import types

import pytest

from mcp_adapters import Gateway, Limits, RemoteError, threads
from mcp_core.extensions import apps
from mcp_core.extensions.events.client import EventReceived
from tests.adapters.gateway.running import ERAS, entry, http_gateway, save, states, wait_for
from tests.adapters.waiting import MAX_WAIT

from .folders import URI, refunds

pytestmark = pytest.mark.xdist_group("gateway-extensions")

OLD, NEW = ERAS
MARKED = "skill://mcp.b/refunds/SKILL.md"
TOKENS = {"ada": "token-of-ada-0123456789", "bob": "token-of-bob-0123456789"}
ACCESS = [{"subject": "ada", "allow": ["*"]}, {"subject": "bob", "allow": ["b__*"]}]


def shop(folder, revision, **more):
    refunds(folder)
    return entry(
        [sys.executable, str(pathlib.Path(__file__).with_name("shop.py")), str(folder), revision], **more
    )


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extensions")
    (folder / "tokens").write_text("".join(f"{token} {user}\n" for user, token in TOKENS.items()))
    (folder / "settings").write_text(json.dumps({"gateway": {"access": ACCESS}}))
    options = [
        f"--store=sqlite:///{folder}/store.db",
        f"--token-file={folder}/tokens",
        f"--settings={folder}/settings",
    ]
    servers = {"a": shop(folder / "a", NEW), "b": shop(folder / "b", OLD, isolated=True)}
    with contextlib.ExitStack() as stack:
        urls = [
            stack.enter_context(http_gateway(save(folder / f"{n}.json", **servers), *options)) for n in "12"
        ]
        for url in urls:
            wait_for(lambda url=url: states(url, TOKENS["ada"]) == dict.fromkeys(servers, "up"))
        yield types.SimpleNamespace(urls=urls, folder=folder)


def visit(user, url, revision=NEW):
    headers = {"Authorization": f"Bearer {TOKENS[user]}"}
    return threads.Client(url, headers=headers, revisions=[revision], extensions=apps.SUPPORT)


def entries(client):
    return {skill.uri: skill for skill in client.skills()}


@pytest.mark.parametrize(("revision", "word"), [(OLD, "calm"), (NEW, "fair")])
@pytest.mark.parametrize(("name", "uri"), [("a", URI), ("b", MARKED)])
def test_an_edit_of_the_same_size_reaches_the_clients_of_each_replica(team, revision, word, name, uri):
    with visit("ada", team.urls[0], revision) as one, visit("ada", team.urls[1], revision) as other:
        before = [entries(client)[uri] for client in (one, other)]
        assert one.read_skill(before[0]) == other.read_skill(before[1])
        refunds(team.folder / name, word)
        for client in (one, other):
            wait_for(lambda client=client: entries(client)[uri] != before[0])
            assert entries(client)[uri] == client.get_skill(uri)
            assert f"Be {word}" in client.read_skill(entries(client)[uri]).text


def test_a_user_gets_the_skills_views_and_events_of_just_their_backend(team):
    with visit("bob", team.urls[1]) as client:
        [skill], [tool] = client.skills(), client.tools()
        assert skill.uri == MARKED and client.read_skill(skill, "logo.png").verified
        assert (client.read_view(tool).html, client.event_types()) == (OLD, [])
        for ask, what in (
            (client.get_skill, URI),
            (client.read_resource, URI),
            (client.read_directory, "skill://refunds"),
            (client.read_view, "ui://shop/cart.html"),
            (client.subscribe_events, "a__ordered"),
        ):
            with pytest.raises(RemoteError):
                ask(what)


def test_a_cursor_outlives_its_client(team):
    with visit("ada", team.urls[0]) as client:
        cursor = client.subscribe_events("a__ordered").cursor
    with visit("ada", team.urls[0]) as client:
        events = client.events()
        client.call_tool("a__order", {"number": 1})
        client.subscribe_events("a__ordered", cursor=cursor)
        while not isinstance(event := events.get(MAX_WAIT), EventReceived):
            assert event is not None
        assert (event.name, event.data) == ("a__ordered", {"number": 1})


def test_pins_withhold_a_skill_that_is_edited_on_disk(tmp_path):
    servers = {"servers": {"a": shop(tmp_path / "a", NEW)}}
    with threads.Client(
        Gateway(servers, pins=tmp_path / "pins.json", limits=Limits(backend_wait=60))
    ) as client:
        wait_for(client.skills)
        assert client.read_skill(*client.skills()).verified
        refunds(tmp_path / "a", "mean")
        wait_for(lambda: not client.skills())
        for ask in (client.get_skill, client.read_resource):
            with pytest.raises(RemoteError):
                ask(URI)
