"""A cursor from a client, and a batch of events from a store. A cursor that skips events always says so."""

from mcp_core import Hub
from mcp_core.extensions.events.history import History, Record
from mcp_core.extensions.events.shared_history import Batch, read_batch, write_batch
from tests.fuzz.inputs import text

WALL = 1.8e9
RECORDS = [Record({"eventId": str(n), "data": {}}, WALL, 30) for n in range(12)]
HUB = Hub({"name": "server"}, seed=bytes(32))
HUB.set_wall_clock(WALL, now=0)
HISTORY = History(HUB, lambda: None)
HISTORY.keep = 5
for record in RECORDS:
    HISTORY.add(record)
WORDS = [
    HISTORY.epoch.encode(),
    "٩".encode(),
    "²".encode(),
    *b". - + _ 00 1e999 NaN Infinity true []".split(),
]


def seeds():
    yield from (HISTORY.cursor(number).encode() for number in (0, 7, 12, 13))
    yield from (write_batch(Batch("epoch", 3, start, RECORDS[10:])) for start in (10, 10**20))
    yield write_batch(Batch("a.b", 3, 10, RECORDS[10:]))


def check(data):
    cursor = text(data)
    number, skipped = HISTORY.locate(cursor)
    assert HISTORY.read(number) == [record.event for record in RECORDS[number:]]
    epoch, _, digits = cursor.partition(".")
    assert number == HISTORY.start if skipped else (epoch, int(digits)) == (HISTORY.epoch, number)
    if (batch := read_batch(data)) is not None:
        assert write_batch(read_batch(write_batch(batch))) == write_batch(batch)
        assert batch.start >= 0 and all(type(record.event.get("data")) is dict for record in batch.records)
        replica = History(HUB, lambda: None)
        replica._extend(batch.epoch, batch.start, batch.records)
        assert replica.locate(replica.cursor(replica.end)) == (replica.end, False)
