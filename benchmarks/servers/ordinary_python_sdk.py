"""The ordinary tools on the official Python SDK. Usage: ordinary_python_sdk.py [TOOLS]"""

import sys

import catalog
from mcp.server.mcpserver import MCPServer

server = MCPServer("ordinary", log_level="ERROR")

if sys.argv[1:]:
    for number in range(int(sys.argv[1])):
        server.add_tool(catalog.search, name=f"search_{number}", structured_output=False)
else:
    for tool in (catalog.plain, catalog.echo, catalog.wait):
        server.add_tool(tool, structured_output=False)
    server.add_tool(catalog.rows)
server.run()
