import pytest

from mcp_core.bindings.http_server.httptools_parsing import HttptoolsReader
from mcp_core.bindings.http_server.parsing import RequestReader

from .site import Site


@pytest.fixture(scope="module", params=[RequestReader, HttptoolsReader], ids=["h11", "httptools"])
def each_reader(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Site, "reader", request.param)
        yield
