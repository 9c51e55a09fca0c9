"""A whole stdio server on the core alone, with no adapter and no event loop. It needs POSIX `select`."""

import os
import select
import sys
import time

from mcp_core import Entry, Hub, Invoke, PipeServer

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


def shout(text, **ignored):
    return {"content": [{"type": "text", "text": text.upper()}]}


def main():
    clock = time.monotonic
    hub = Hub.standalone({"name": "embedded"}, seed=os.urandom(32), wall=time.time(), now=clock())
    hub.put(Entry("tools", {"name": "shout", "inputSchema": SCHEMA}, shout), now=clock())
    pipe = PipeServer(hub)

    while not pipe.finished:
        deadline = hub.deadline()
        timeout = None if deadline is None else max(deadline - clock(), 0)
        if select.select([sys.stdin], [], [], timeout)[0]:
            if data := os.read(sys.stdin.fileno(), 65536):
                pipe.receive_data(data, now=clock())
            else:
                pipe.receive_eof(now=clock())
        hub.handle_timeout(now=clock())

        # Each input can cause more actions and more output, so go on until there is neither.
        while (actions := hub.drain(), output := pipe.data_to_send(now=clock())) != ([], b""):
            sys.stdout.buffer.write(output)
            sys.stdout.buffer.flush()
            for action in actions:
                match action:
                    case Invoke(call):
                        call.session.respond(call, call.target(**call.arguments), now=clock())


if __name__ == "__main__":
    main()
