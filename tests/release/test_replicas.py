"""The release's replicas and today's on one store, as in a rolling deploy and in its rollback.

These are the tests of two replicas, with one of each version. So each version opens the other's sessions,
tasks, state key, sealed state and SQLite file, and acts on its messages on the bus.
"""

import contextlib
import multiprocessing
import types
from pathlib import Path

import pytest

from tests.adapters.stores.fleet import Fleet
from tests.adapters.stores.programs import until
from tests.adapters.stores.test_replicas import (  # noqa: F401
    test_a_cancellation_and_an_answer_find_the_replica_that_runs_the_call,
    test_a_redeploy_is_noticed_ahead_of_the_next_response_only_if_it_changed_something,
    test_a_session_and_its_settings_are_served_anywhere_until_it_is_deleted,
    test_a_stream_resumes_on_another_replica,
    test_changes_on_one_replica_reach_the_clients_of_another_in_both_eras,
    test_sealed_state_opens_elsewhere_with_the_stores_key_or_with_keys_that_rotate,
    test_tasks_are_read_answered_and_cancelled_anywhere_and_outlive_their_worker,
)

FIRST = ("a", "old")
"""The labels of the replicas that begin things in those tests."""


class MixedFleet:
    """A `Fleet` whose replicas are today's, in this process, or the release's, at the end of `remote`."""

    def __init__(self, place, remote, *, release_first):
        self._own = Fleet(place, "asyncio")
        self._remote = remote
        self._release_first = release_first
        self.servers, self.go = {}, types.SimpleNamespace(set=self._set_go)
        remote.send(place.store())

    def start(self, label, **options):
        if (label in FIRST) != self._release_first:
            url = self._own.start(label, **options)
            self.servers[url] = self._own.servers[url]
            return url
        url = self._ask("start", label, **options)
        self.servers[url] = types.SimpleNamespace(
            add_tool=lambda _, name: self._ask("add_tool", url, name),
            resource_updated=lambda uri: self._ask("resource_updated", url, uri),
        )
        return url

    def pair(self):
        return self.start("a"), self.start("b")

    def stop(self, url):
        if self.servers[url] is self._own.servers.get(url):
            self._own.stop(url)
        else:
            self._ask("stop", url)

    def next(self):
        return until(lambda: self._ask("poll") if self._own.happened.empty() else self._own.next())

    def close(self):
        self._own.close()
        self._ask("close")

    def _set_go(self):
        self._own.go.set()
        self._ask("set_go")

    def _ask(self, method, *arguments, **options):
        self._remote.send((method, arguments, options))
        return self._remote.recv()


@pytest.fixture(scope="module")
def remote(release):
    ours, theirs = multiprocessing.Pipe()
    program = Path(__file__).with_name("remote_fleet.py").read_text(encoding="utf-8")
    with ours, release.start("-c", program, theirs.fileno(), pass_fds=[theirs.fileno()]) as process:
        theirs.close()
        yield ours
        process.kill()


@pytest.fixture
def fleet(place, remote, versions, release):
    with contextlib.closing(MixedFleet(place, remote, release_first=versions[0] is release)) as fleet:
        yield fleet
