import pytest

from .scripted import REVISIONS, command


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=REVISIONS)
def revision(request):
    return request.param


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


@pytest.fixture
def sdk_server(revision, journal):
    return command("sdk_server.py", revision, journal)
