"""A Redis store's URL is taken or refused as misuse, and neither shows its password. Nothing connects."""

from mcp_adapters.stores.urls import open_store
from mcp_core import Misuse
from tests.fuzz.inputs import text

SECRET = "Zq8hidden"
WORDS = b"+sentinel +cluster , @ : / ? # %40 [::1] &timeout= ?namespace= &sentinel_password= :0".split()


def seeds():
    yield from (b"://localhost:1/2?namespace=a&timeout=1.5", b"s+cluster://[::1]:1,localhost:2")
    yield b"+sentinel://localhost:1,localhost:2/main/3?sentinel_username=a&sentinel_password=b"


def check(data):
    kind, _, rest = text(data).partition("://")
    try:
        shown = repr(open_store(f"redis{kind}://user:{SECRET}@{rest}", "fuzz"))
    except Misuse as error:
        shown = str(error)
    assert SECRET not in shown
