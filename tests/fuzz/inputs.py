"""Ways to cut, stretch and spoil an input. A check draws its chances from the input, so failures repeat."""

import copy
import json
import random
import time
import zlib

from mcp_core.wire.codec import DecodeError, decode
from tests.machines.spoiling import MISSING, ODD_VALUES, places

LONG = 60_000
"""Just under the default limits on a head and a URI."""
SLOW = 3
"""Seconds of CPU. Linear work on a long input takes well under one, even with instrumentation."""


def examine(check, data):
    """Check an input. One in 512 is checked again with a part of it repeated, which shows quadratic work."""
    cases = [data, stretched(data)] if zlib.crc32(data) % 512 == 0 and data else [data]
    for case in cases:
        if _cost(check, case) > SLOW:
            took = _cost(check, case)  # The first time may have paid for importing and instrumenting.
            assert took < SLOW, f"{len(case)} bytes took {took:.1f} s: {case[:300]!r} ... {case[-100:]!r}"


def _cost(check, data):
    start = time.process_time()
    check(data)
    return time.process_time() - start


def chances(data):
    return random.Random(zlib.crc32(data))


def stretched(data):
    chance = chances(data)
    at = chance.randrange(len(data))
    part = data[at : at + chance.choice([1, 1, 2, 3, 4, 6, 8, 16])]
    return data[:at] + part * ((LONG - len(data)) // len(part)) + data[at:]


def pieces(data):
    chance = chances(data)
    cuts = sorted(chance.choices(range(len(data) + 1), k=chance.choice([1, 3, 20])))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def fields(data, count):
    """So many lines, of which the last has all the rest."""
    return [*data.split(b"\n", count - 1), *[b""] * count][:count]


def text(data):
    """Any bytes as text, which may have lone surrogates."""
    return data.decode("utf-8", "surrogateescape")


def as_json(value):
    return json.dumps(value, separators=(",", ":")).encode()


def values(data, count):
    """So many lines, each as a peer's JSON would be read. One that cannot be read is an empty object."""
    found = []
    for line in fields(data, count):
        try:
            found.append(decode(line))
        except DecodeError:
            found.append({})
    return found


def spoil_json(data, chance):
    """Change one member of one line of JSON, which changes to bytes seldom manage. None if there is none."""
    lines = data.split(b"\n")
    at = chance.randrange(len(lines))
    try:
        value = json.loads(lines[at])
        members = places(value) if isinstance(value, dict | list) else []
        if not members:
            return None
        (parent, key), (other, other_key) = chance.choices(members, k=2)
        new = copy.deepcopy(chance.choice([chance.choice(ODD_VALUES), other[other_key], [parent[key]]]))
        if new == MISSING:
            del parent[key]
        elif type(parent) is type(other) is dict and chance.random() < 0.2:
            parent[other_key] = new
        else:
            parent[key] = new
        lines[at] = as_json(value)
    except (ValueError, RecursionError):
        return None
    return b"\n".join(lines)
