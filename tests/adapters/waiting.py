"""Waiting for something that must happen. `MAX_WAIT` only bounds a test that fails."""

import time

import anyio

MAX_WAIT = 15


def eventually(condition):
    deadline = time.monotonic() + MAX_WAIT
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
    return value


async def until(condition):
    with anyio.fail_after(MAX_WAIT):
        while not (value := condition()):
            await anyio.sleep(0.002)
    return value
