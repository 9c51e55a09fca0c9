import logging

import pytest

from .spans import Spans


@pytest.fixture(params=["2025-11-25", "2026-07-28"])
def revision(request):
    return request.param


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def spans(caplog):
    """Every test also checks that no span is left open, and that OpenTelemetry had no complaint."""
    spans = Spans()
    yield spans
    assert spans.open == []
    complaints = [record for record in caplog.get_records("call") if record.levelno >= logging.WARNING]
    assert [record for record in complaints if record.name.startswith(("opentelemetry", "asyncio"))] == []
