"""Our own stdio server with Skills and Apps. Usage: our_extended.py FOLDER"""

import sys

from mcp_adapters import Context, Server
from mcp_core.extensions import apps

VIEW = "ui://view/main.html"
server = Server("ours")
server.add_skills(sys.argv[1])
server.view(VIEW, connect_domains=["https://api.test"])(lambda: "<p>ours")


@server.tool(view=VIEW)
def show(ctx: Context) -> str:
    return f"ours {apps.supported(ctx.client_extensions)}"


server.run()
