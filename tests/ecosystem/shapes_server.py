"""A server on the official Python SDK, 1.x or 2.x, whose schemas have $defs, unions and recursion."""

import enum
import sys
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

if sys.argv[1] == "1":
    from mcp.server.fastmcp import FastMCP as Server
else:
    from mcp.server.mcpserver import MCPServer as Server

server = Server("shapes", log_level="ERROR")


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Tree(BaseModel):
    colour: Annotated[Colour, Field(title="Paint")] = Colour.RED
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]


@server.tool(name="trees.count")
def count(tree: Tree) -> int:
    """Count the nodes."""
    return 1 + sum(map(count, tree.children))


@server.tool(name="3d_" + "pet" * 41)
def adopt(pet: Annotated[Cat | Dog, Field(discriminator="kind")], name: str | None = None) -> Cat:
    return pet


@server.tool()
def search(
    top: Annotated[int, Field(validation_alias="$top")], at: tuple[int, str], more: dict[str, Any]
) -> list[str]:
    return [str(top), at[1], *more]


server.run()
