"""A server with skills, a view and events. Its arguments are the folder of skills and the revision."""

import sys
from typing import TypedDict

from mcp_adapters import Server

folder, revision = sys.argv[1:3]
server = Server("shop", revisions=[revision], cache_ttl=3600)
server.add_skills(folder)
server.view("ui://shop/cart.html")(lambda: revision)


class Order(TypedDict):
    number: int


@server.event()
def ordered(order: Order) -> None:
    """An order has come in."""


@server.tool(view="ui://shop/cart.html")
def order(number: int) -> str:
    ordered.emit({"number": number})
    return "Thank you."


server.run()
