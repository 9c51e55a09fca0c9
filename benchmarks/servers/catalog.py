"""What the ordinary tools of the two Python servers have in common. `ordinary_ts_sdk.cjs` has the same."""

import asyncio

from pydantic import BaseModel


class Row(BaseModel):
    id: int
    name: str
    email: str
    score: float
    active: bool
    note: str | None


class Table(BaseModel):
    rows: list[Row]


TABLE = Table(
    rows=[
        Row(
            id=n,
            name=f"Customer {n}",
            email=f"customer{n}@example.org",
            score=n + 0.25,
            active=n % 2 == 0,
            note=None if n % 3 else "Call back",
        )
        for n in range(100)
    ]
)


def plain(text: str) -> str:
    return text


async def echo(text: str) -> str:
    return text


async def wait(text: str) -> str:
    await asyncio.sleep(0.001)
    return text


async def rows() -> Table:
    return TABLE


async def search(query: str, limit: int = 10, after: str | None = None, exact: bool = False) -> str:
    """Search one collection of records, and give those that match the query, the best first."""
    return query
