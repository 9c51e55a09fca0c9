"""A replica is killed and Redis restarted, under load."""

import collections
import concurrent.futures
import contextlib
import functools
import http.client
import os
import threading
import time

from .programs import Redis, replica, until
from .wire import ERAS, Visitor, task_id, text

MOST_ROUNDS = 3000


class User:
    """Takes turns between the replicas. A reply is its own or a clear refusal, and no wait times out."""

    def __init__(self, name, revision, urls):
        self.visitor = Visitor(revision).greet(urls[0])
        self.acknowledged = {}
        self._name = name
        self._urls = urls

    def run(self, stop):
        for number in range(MOST_ROUNDS):
            url, words = self._urls[number % 2], f"{self._name}-{number}"
            with contextlib.suppress(ConnectionError, http.client.IncompleteRead):
                echo = self.visitor.request(url, "tools/call", name="echo", arguments={"text": words})
                if reply := self._reply(echo):
                    assert text(reply["result"]) == words
                if reply := self._reply(self.visitor.request_task(url, "job", text=words, seconds=0.02)):
                    self.acknowledged[task_id(reply)] = words, url
            if stop.wait(0.005):
                return

    def _reply(self, response):
        for ahead, reply in enumerate(response):
            if "id" in reply:
                assert reply["id"] == self.visitor.last_request
                if "result" in reply:
                    return reply
                assert reply["error"]["data"] == {"store": "unavailable"}
                # A notice that went ahead has taken the status line with it.
                assert response.status == (200 if ahead else 503)


def ended(visitor, url, task):
    found = visitor.ask(url, "tasks/get", taskId=task)
    return found if found["status"] != "working" else None


def test_nothing_hangs_crosses_gets_lost_or_runs_twice(tmp_path):
    def load_goes_on():
        counts = [len(user.acknowledged) for user in users]
        until(
            lambda: (
                any(run.done() for run in runs)
                or all(len(user.acknowledged) > count + 5 for user, count in zip(users, counts, strict=True))
            )
        )

    env, stop = {**os.environ, "RUNS": str(tmp_path / "runs")}, threading.Event()
    with contextlib.ExitStack() as stack:
        redis = stack.enter_context(Redis(tmp_path, durable=True))
        serve = ["serve", "tests/adapters/stores/served.py", "--store", redis.url, "--backend"]
        doomed, survivor = [
            stack.enter_context(replica(tmp_path / f"{backend}.log", *serve, backend, env=env))
            for backend in ("threads", "asyncio")
        ]
        users = [User(name, ERAS[name % 2], [doomed.url, survivor.url]) for name in range(6)]
        owners = [Visitor(revision).greet(survivor.url) for revision in ERAS]
        orphans = [owner.start(doomed.url, "job", text=owner.revision, seconds=100) for owner in owners]
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(len(users)))
        stack.callback(stop.set)
        runs = [pool.submit(user.run, stop) for user in users]

        load_goes_on()
        doomed.kill()
        load_goes_on()
        redis.kill()
        time.sleep(0.3)
        redis.start()
        load_goes_on()
        stop.set()
        for run in runs:
            run.result()

        for owner, task in zip(owners, orphans, strict=True):
            found = until(functools.partial(ended, owner, survivor.url, task))
            assert (found["status"], "lease ran out" in found["statusMessage"]) == ("failed", True)
        completed = set()
        for user in users:
            for task, (words, url) in user.acknowledged.items():
                found = until(functools.partial(ended, user.visitor, survivor.url, task))
                if found["status"] == "completed":
                    assert user.visitor.task_text(survivor.url, task) == words
                    completed.add(words)
                else:
                    assert (url, "lease ran out" in found["statusMessage"]) == (doomed.url, True)

    started = collections.Counter((tmp_path / "runs").read_text().split())
    assert set(started.values()) == {1}
    assert completed | set(ERAS) <= started.keys()
    log = (tmp_path / "asyncio.log").read_text()
    assert "The store failed" in log and "The store is back" in log and "Traceback" not in log
