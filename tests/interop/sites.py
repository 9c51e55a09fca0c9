"""The official SDKs' servers over HTTP, in each era that they have."""

import contextlib

import pytest

from tests import peers
from tests.adapters.http_client.programs import running
from tests.ports import free_port

from .host import HANDSHAKE, STATELESS

SITES = {
    "python2-stateless": ("sdk_v2_{}.py", STATELESS),
    "python2-handshake": ("sdk_v2_{}.py", HANDSHAKE),
    "python1-handshake": ("sdk_v1_{}.py", HANDSHAKE),
    "typescript-stateless": ("ts_server.cjs", STATELESS),
    "typescript-handshake": ("ts_server.cjs", HANDSHAKE),
}


@contextlib.contextmanager
def serving(program):
    port = free_port()
    with running(peers.script(program, "--http", str(port)), port):
        yield f"http://127.0.0.1:{port}/mcp"


def site_fixture(python):
    """It gives a server's URL, and the revision to speak. `python` ends the names of the Python programs."""

    @pytest.fixture(scope="module", params=[pytest.param(s, marks=pytest.mark.xdist_group(s)) for s in SITES])
    def site(request):
        program, revision = SITES[request.param]
        with serving(program.format(python)) as url:
            yield url, revision

    return site
