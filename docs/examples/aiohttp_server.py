"""A whole HTTP server on the core and aiohttp. Run it with a port."""

import asyncio
import contextlib
import os
import sys
import time
from time import monotonic as clock

from aiohttp import web

from mcp_core import Abort, Entry, Hub, Invoke, Violation, Wake
from mcp_core.http import HttpServer

hub = Hub.standalone({"name": "counter"}, seed=os.urandom(32), wall=time.time(), now=clock())
http, stirred = HttpServer(hub), asyncio.Event()  # Set `stirred` after any input to the core.


async def count(call):
    for step in range(call.arguments["to"]):
        call.session.progress(call, step + 1, now=clock())
        stirred.set()
        await asyncio.sleep(0.1)
    return {"content": [{"type": "text", "text": "counted"}]}


async def run(call):
    try:
        result = await call.target(call)
    except Exception as error:
        result = {"content": [{"type": "text", "text": type(error).__name__}], "isError": True}
    call.session.respond(call, result, now=clock())
    stirred.set()


async def drive():
    while True:
        stirred.clear()
        hub.handle_timeout(now=clock())
        for action in hub.drain():
            match action:
                case Invoke(call):
                    call.tag = asyncio.create_task(run(call))
                case Abort(call, reason) if call.tag:
                    call.tag.cancel()
                    print("cancelled:", reason, file=sys.stderr)
                case Wake(exchange):
                    exchange.tag.set()
                case Violation(rule, detail):
                    print(rule, ascii(detail), file=sys.stderr)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(hub.deadline()):  # The loop's clock is the monotonic one.
                await stirred.wait()


async def handle(request):
    exchange = http.open(request.method, request.raw_path, request.headers.items(), now=clock())
    woken = exchange.tag = asyncio.Event()
    response = web.StreamResponse()
    try:
        while not exchange.finished and (data := await request.content.readany()):
            exchange.receive_data(data, now=clock())
        exchange.receive_eof(now=clock())
        while not exchange.aborted:
            woken.clear()
            if exchange.status is not None and not response.prepared:
                response = web.StreamResponse(status=exchange.status, headers=exchange.response_headers)
                await response.prepare(request)
            stirred.set()
            if data := exchange.data_to_send(now=clock()):
                await response.write(data)
            elif exchange.finished:
                return response
            else:
                await woken.wait()
    except ConnectionError:
        pass  # The client has gone.
    finally:
        exchange.connection_lost("the response has ended", now=clock())
        stirred.set()
    response.force_close()
    return response


async def main(port):
    schema = {"type": "object", "properties": {"to": {"type": "integer"}}, "required": ["to"]}
    hub.put(Entry("tools", {"name": "count", "inputSchema": schema}, count, task=True), now=clock())
    runner = web.ServerRunner(web.Server(handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/mcp", flush=True)
    await drive()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
