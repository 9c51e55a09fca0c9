"""A server that misbehaves on request. Its arguments are a backend and its limits, as JSON."""

import json
import os
import subprocess
import sys
import time

import anyio

from mcp_adapters import Context, Limits, Server

server = Server("served", limits=Limits(**json.loads(sys.argv[2])))


@server.lifespan
def lifespan():
    try:
        yield
    finally:
        print("cleaned up")


@server.tool
async def echo(text: str = "", times: int = 1, delay: float = 0) -> str:
    if delay:
        await anyio.sleep(delay)
    return text * times


@server.tool
async def wait():
    print("waiting")
    await anyio.sleep_forever()


if sys.argv[1] == "threads":

    @server.tool(name="echo")
    def plain_echo(text: str = "", times: int = 1, delay: float = 0) -> str:
        time.sleep(delay)
        return text * times

    @server.tool(name="wait")
    def plain_wait(ctx: Context):
        print("waiting")
        while not ctx.cancelled:
            time.sleep(0.005)
        print("cancelled")


@server.tool
def block():
    print("blocking")
    time.sleep(1000)


@server.tool
def ask(ctx: Context) -> str:
    return ctx.sample("word", "hi").text


@server.tool
def evaluate(code: str) -> str:
    return str(eval(code, {"os": os, "server": server, "subprocess": subprocess, "sys": sys}))


if __name__ == "__main__":
    print("printed before the start")
    server.run(backend=sys.argv[1])
