"""The blocking client is entered again: nested, from many threads, and after closing."""

import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_adapters import Context
from mcp_adapters.threads import Client
from mcp_core import CallPaused, Misuse
from mcp_core.trace import Replay

user = contextvars.ContextVar("user", default="nobody")
WORD = {"type": "object", "properties": {"value": {"type": "string"}}}


def ask(ctx: Context) -> str:
    ctx.progress(1)
    return ctx.elicit("who", "Who?", WORD).content["value"]


def test_blocks_nest_and_follow_one_another(server):
    client = Client(server)
    for _ in range(2):
        with client:
            with client:
                client.ping()
            client.ping()
        with pytest.raises(Misuse, match="closed"):
            client.ping()
    client.connect()
    with client:
        pass
    client.ping()
    client.close()


def test_threads_come_and_go_while_others_open_and_close(server):
    before, client = set(threading.enumerate()), Client(server)

    def run(_):
        with client:
            client.ping()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, range(60)))
    assert set(threading.enumerate()) <= before


def test_callbacks_have_their_callers_context_variables(server, revision):
    def call():
        user.set("caller")
        return client.start_tool("ask", on_progress=lambda report: seen.add(user.get())).result().text

    server.add_tool(ask)
    seen, options = set(), {"on_elicit": lambda _: {"action": "accept", "content": {"value": user.get()}}}
    with Client(server, revisions=[revision], **options) as client:
        assert {contextvars.copy_context().run(call)} == seen == {"caller"}


def test_a_trace_of_a_paused_call_replays(server, revision, tmp_path):
    server.add_tool(ask)
    with Client(server, revisions=[revision], on_elicit=True, trace=tmp_path / "trace") as client:
        with pytest.raises(CallPaused) as caught:
            client.call_tool("ask", on_elicit="pause")
        paused = caught.value.paused
        client.resume_call(
            paused, {key: {"action": "accept", "content": {"value": "a"}} for key in paused.questions}
        )
    text = (tmp_path / "trace").read_bytes()
    assert paused.record["requestState" if paused.portable else "held"].encode() not in text
    assert {"pause", "resume_call"} <= {step.input for step in Replay(text.splitlines())}
