"""The server or gateway under trial. Its one argument is a JSON object with the keywords of `main`."""

import contextlib
import inspect
import json
import os
import sys
import threading
import time

import anyio

from mcp_adapters import Context, Gateway, HttpSettings, Limits, Protection, Server, StaticTokens


def offer_tools(server, plain):
    pause = time.sleep if plain else anyio.sleep
    hanging, extras = set(), []

    def tool(script, **options):
        """A script yields what it would await, so that it can be a plain handler as well."""

        def running(**arguments):
            for _ in script(**arguments):
                pass
            return arguments["text"] * arguments.get("times", 1)

        async def awaiting(**arguments):
            with contextlib.closing(script(**arguments)) as steps:
                for step in steps:
                    await step
            return arguments["text"] * arguments.get("times", 1)

        handler = running if plain else awaiting
        handler.__signature__, handler.__annotations__ = inspect.signature(script), script.__annotations__
        server.add_tool(handler, name=script.__name__, **options)
        return script

    @tool
    def echo(text: str, times: int = 1, pad: object = None):
        yield from ()

    @tool
    def steps(text: str, ctx: Context):
        for step in (1, 2, 3):
            yield ctx.progress(step, 3, text)
            yield pause(0.001)

    @tool
    def hang(text: str, ctx: Context, pad: object = None):
        hanging.add(mark := object())
        try:
            yield ctx.progress(1, 3, text)
            while not ctx.cancelled:
                yield pause(0.25 if plain else 3600)
        finally:
            hanging.remove(mark)

    @tool
    def late(text: str, times: int):
        yield pause(1)

    @tool
    def flood(text: str, kind: str, count: int, size: int, ctx: Context):
        for number in range(count):
            filler = f"{number}".ljust(size, "x")
            if ctx.cancelled:
                break
            if kind == "logs":
                yield ctx.error(filler)
            elif kind == "notices":
                yield ctx.notify("soak/notice", {"text": filler})
            elif kind == "progress":
                yield ctx.progress(number, message=filler)
            else:
                server.resource_updated(f"soak://all/{filler}")
                if number % 500 == 0:
                    change(text)
                    yield pause(0.001)

    def job(text: str):
        yield pause(3600)

    def errand(text: str):
        yield from ()

    tool(job, task=True)
    tool(errand, task=True)
    changing = threading.Lock()

    @server.tool
    def change(text: str):
        with changing:
            extras.append(f"extra-{text}")
            server.add_tool(blocking, name=extras[-1])
            if len(extras) > 5:
                server.remove_tool(extras.pop(0))
        return text

    @server.tool
    def blocking(text: str, times: int = 1):
        return text * times

    @server.tool
    def nap():
        time.sleep(1)

    @server.tool
    def census(text: str = ""):
        return json.dumps({"pid": os.getpid(), "hanging": len(hanging), "extras": extras})

    server.add_resource(lambda: "", "soak://all", name="all")


def main(backend="asyncio", port=None, stdio=True, revisions=None, limits=None, backends=None, tokens=None):
    threading.stack_size(512 * 1024)  # Stacks count against the cap on memory, used or not.
    settings = {"revisions": revisions, "limits": Limits(**limits or {})}
    if backends is None:
        server = Server("soak", **settings)
        offer_tools(server, plain=backend == "threads")
    else:
        server = Gateway({"mcpServers": backends}, **settings)

    async def both():
        async with anyio.create_task_group() as group:
            await group.start(server.serve_http, port)
            await server.serve_stdio()
            group.cancel_scope.cancel()

    if port is None or not stdio:
        http = tokens and HttpSettings(protection=Protection(StaticTokens(tokens)))
        server.run(http=port, settings=http, backend=backend)
    elif backend == "threads":
        threading.Thread(target=lambda: server.run(http=port, backend=backend), daemon=True).start()
        server.run(backend=backend)
    else:
        anyio.run(both, backend=backend, backend_options={"use_uvloop": True} if backend == "asyncio" else {})


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
