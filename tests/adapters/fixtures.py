"""Fixtures that several folders share. Their conftest.py files import them."""

import logging

import pytest

from mcp_adapters import Server


@pytest.fixture(params=["2025-11-25", "2026-07-28"])
def revision(request):
    """The newest revision of each era."""
    return request.param


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture
def server():
    return Server("test")


@pytest.fixture(autouse=True)
def logged_errors():
    """The errors that the library logs. A test that expects some takes them; any left over fail it."""
    records = []
    handler = logging.Handler(logging.ERROR)
    handler.emit = records.append
    handler.addFilter(lambda record: record.name != "mcp_adapters.remote")
    loggers = [logging.getLogger(name) for name in ("mcp_adapters", "asyncio")]
    for logger in loggers:
        logger.addHandler(handler)

    def take():
        taken, records[:] = records[:], []
        return "\n".join(map(handler.format, taken))

    yield take
    for logger in loggers:
        logger.removeHandler(handler)
    assert take() == ""
