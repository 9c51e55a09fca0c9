"""A server for `serve` and for gunicorn. Each run of a task is a line in the file $RUNS."""

import os
import time

from mcp_adapters import BlockingContext, Limits, Server

server = Server("served", store=os.environ.get("STORE_URL"), limits=Limits(task_lease=1.5, store_retry=0.1))
app = server.wsgi_app()


@server.tool
def echo(text: str) -> str:
    return text


@server.tool
def pid() -> str:
    return str(os.getpid())


@server.tool
def ask(ctx: BlockingContext) -> str:
    return ctx.elicit("word", "A word?").action


@server.tool(task=True)
def job(text: str, seconds: float) -> str:
    with open(os.environ["RUNS"], "a") as runs:
        runs.write(f"{text}\n")
    time.sleep(seconds)
    return text
