import gc

import pytest

from mcp_core import Call, ServerCall


@pytest.fixture
def garbage():
    """Gives the params of the tool calls, of clients and servers, that only a reference cycle keeps."""

    def collect():
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        gc.set_debug(0)
        calls = [each for each in gc.garbage if type(each) in (Call, ServerCall)]
        gc.garbage.clear()
        return [call.params for call in calls if call.method == "tools/call"]

    gc.collect()
    gc.disable()
    yield collect
    gc.enable()
