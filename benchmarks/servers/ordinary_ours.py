"""The ordinary tools on our `Server`, with its defaults. Usage: ordinary_ours.py [TOOLS]"""

import sys

import catalog

from mcp_adapters import Server

server = Server("ordinary")

if sys.argv[1:]:
    for number in range(int(sys.argv[1])):
        server.add_tool(catalog.search, name=f"search_{number}")
else:
    for tool in (catalog.plain, catalog.echo, catalog.wait, catalog.rows):
        server.add_tool(tool)
server.run()
