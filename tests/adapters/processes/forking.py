"""A server whose tools start processes, as `forking.py BACKEND [PORT]`."""

import asyncio
import concurrent.futures
import logging
import multiprocessing
import os
import resource
import select
import signal
import subprocess
import sys
import time

from mcp_adapters import Server

server = Server("forking")
BACKEND = sys.argv[1]


def on_the_loop(function):
    """Offer it twice: as it is, to run in a thread, and as NAME_async, to run on the event loop."""

    async def twin(method: str = "fork") -> str:
        return function(method)

    if BACKEND != "threads":
        server.add_tool(twin, name=f"{function.__name__}_async")
    return server.tool(function)


@on_the_loop
def pool(method: str = "fork") -> str:
    with multiprocessing.get_context(method).Pool(2) as workers:
        return str(workers.map(abs, [-1, -2]))


@on_the_loop
def executor(method: str = "fork") -> str:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method)) as workers:
        return str(list(workers.map(abs, [-1, -2])))


@on_the_loop
def terminate(method: str = "fork") -> str:
    child = multiprocessing.get_context(method).Process(target=time.sleep, args=(20,))
    child.start()
    child.terminate()
    child.join()
    return str(child.exitcode)


@on_the_loop
def interrupt(method: str = "fork") -> str:
    if not (pid := os.fork()):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            sys.exit(7)
        os._exit(1)
    return str(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


@on_the_loop
def run(method: str = "fork") -> str:
    with subprocess.Popen(["sleep", "20"]) as child:
        child.terminate()
    return str(child.returncode)


if BACKEND == "asyncio":

    @server.tool
    async def run_by_loop() -> str:
        child = await asyncio.create_subprocess_exec("sleep", "20")
        child.terminate()
        return str(await child.wait())


@server.tool
def linger() -> str:
    """Answers once the child runs code of its own, which is after it has given up what it inherited."""
    waiting, running = os.pipe()
    if not (pid := os.fork()):
        os.write(running, b".")
        time.sleep(60)
        os._exit(0)
    os.read(waiting, 1)
    return str(pid)


@server.tool
def limit() -> str:
    return str(resource.getrlimit(resource.RLIMIT_NOFILE)[0])


@server.tool
def open_and_select() -> str:
    files = [open(os.devnull) for _ in range(20)]  # noqa: SIM115
    ready = select.select(files, [], [], 0)[0]
    for file in files:
        file.close()
    return str(len(ready))


@server.tool
def chatter(lines: int) -> str:
    for number in range(lines):
        (logging.warning if number % 2 else print)("chatter " + "x" * 1000)
    return "said"


@server.tool
def crash(lateness: float) -> str:
    write = os.write
    os.write = lambda *arguments: time.sleep(lateness) or write(*arguments)  # As on a busy machine.
    print("last words", file=sys.stderr)
    os._exit(3)


if __name__ == "__main__" and BACKEND == "uvicorn":
    import socket

    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
    uvicorn.Server(uvicorn.Config(server.asgi_app(), log_level="error")).run([listener])
elif __name__ == "__main__":
    logging.basicConfig()
    server.run(backend=BACKEND, http=sys.argv[2] if sys.argv[2:] else None)
