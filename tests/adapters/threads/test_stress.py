import collections
import concurrent.futures
import random
import threading

from mcp_adapters.threads import Client
from mcp_core import CallCancelled
from tests.adapters.waiting import eventually

from .served import echo

THREADS, CALLS = 32, 1000


def test_many_threads_with_random_cancels_leave_no_hang_crossed_reply_or_thread(server, waits):
    def work(seed):
        chance, endings = random.Random(seed), collections.Counter()
        for number in range(CALLS):
            arguments, roll = {"text": f"{seed}:{number}"}, chance.random()
            if roll > 0.2:
                result = client.call_tool("echo", arguments)
            else:
                # `wait` ends only if its cancellation arrives; an echo races with it.
                call = client.start_tool("wait") if roll < 0.02 else client.start_tool("echo", arguments)
                concurrent.futures.wait([call], chance.choice([0, 0.001, 0.01]))
                cancelled = call.cancel()
                try:
                    result = call.result()
                except CallCancelled:
                    assert cancelled
                    endings["cancelled"] += 1
                    continue
                assert not cancelled
            assert result.text == arguments["text"]
            endings["answered"] += 1
        return endings

    server.add_tool(echo)
    before = set(threading.enumerate())
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool, Client(server) as client:
        endings = sum(pool.map(work, range(THREADS)), collections.Counter())
        eventually(lambda: all(context.cancelled for context in waits))
        eventually(lambda: not client._session.outbound.calls)  # `cancel` does not wait for the core.
    assert endings.total() == THREADS * CALLS and endings["cancelled"] >= len(waits) > 0
    assert set(threading.enumerate()) <= before
