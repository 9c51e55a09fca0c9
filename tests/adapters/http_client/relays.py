"""What stands between a client and a server: a TLS terminator and a proxy, on a thread and on loopback."""

import asyncio
import contextlib
import threading
from urllib.parse import urlsplit


class Relay:
    """Passes every connection to `port`, whatever host it asks for. With `password` it is a proxy."""

    def __init__(self, port, *, tls=None, password=None):
        self.request_lines = []
        self._port, self._tls, self._password = port, tls, password
        self._started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()))

    def __enter__(self):
        self._thread.start()
        self._started.wait()
        return self

    def __exit__(self, *exc_info):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._relay, "127.0.0.1", 0, ssl=self._tls)
        self.port = server.sockets[0].getsockname()[1]
        self._started.set()
        await self._stop.wait()
        server.close()

    async def _relay(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            with contextlib.closing(far_writer):
                up = (
                    _copy(reader, far_writer)
                    if self._password is None
                    else self._proxy(reader, writer, far_writer)
                )
                await asyncio.gather(up, _copy(far_reader, writer))

    async def _proxy(self, reader, writer, far_writer):
        while True:
            line, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[:-2]
            self.request_lines.append(line)
            (method, target, _), headers = line.split(), dict(field.split(": ", 1) for field in fields)
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            if headers.pop("proxy-authorization", None) != self._password:
                writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n")
            elif method == "CONNECT":
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                return await _copy(reader, far_writer)
            else:
                lines = [f"{method} {urlsplit(target).path} HTTP/1.1", *map(": ".join, headers.items())]
                far_writer.write("\r\n".join([*lines, "", ""]).encode() + body)


async def _copy(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
