"""A server with one event type, which its tool emits. ts_events_server.cjs is the same in TypeScript."""

import sys
from dataclasses import dataclass
from typing import Annotated

from mcp_adapters import Header, Server

server = Server("ours")


@dataclass
class Tick:
    n: int


@server.event(poll_interval=1)
def tick(payload: Tick, every: Annotated[int, Header("Every")] = 1) -> bool:
    return payload.n % every == 0


@server.tool
def emit(numbers: list[int]) -> None:
    for n in numbers:
        tick.emit(Tick(n))


@server.tool
def retire() -> None:
    tick.remove()


if __name__ == "__main__":
    server.run(http=int(sys.argv[2]) if sys.argv[1:] else None)
