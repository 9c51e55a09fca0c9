"""Skills and Apps on the official Python SDK.

`serve FOLDER` is a stdio server. `use REVISION COMMAND...` is a client, which prints what it saw as JSON.
"""

import json
import sys

import anyio
from mcp import Client, StdioServerParameters
from mcp.client.extension import advertise
from mcp.extensions.skills.client import SkillsClientExtension
from mcp.extensions.skills.server import Skills
from mcp.server.apps import APP_MIME_TYPE, EXTENSION_ID, Apps, ResourceCsp, client_supports_apps
from mcp.server.mcpserver import Context, MCPServer

VIEW = "ui://view/main.html"


def serve(folder):
    apps = Apps()
    apps.add_html_resource(VIEW, "<p>python", csp=ResourceCsp(connect_domains=["https://api.test"]))

    @apps.tool(resource_uri=VIEW)
    def show(ctx: Context) -> str:
        return f"python {client_supports_apps(ctx)}"

    @apps.tool(resource_uri=VIEW, visibility=["app"])
    def refresh_python() -> str:
        return "refreshed"

    MCPServer("sdk", extensions=[Skills(folder), apps]).run()


async def use(revision, command, *arguments):
    extensions = [SkillsClientExtension(), advertise(EXTENSION_ID, {"mimeTypes": [APP_MIME_TYPE]})]
    target, seen = StdioServerParameters(command=command, args=list(arguments)), {"skills": {}, "views": {}}
    async with Client(
        target, extensions=extensions, mode="auto" if revision > "2026" else "legacy"
    ) as client:
        skills = client.extension(SkillsClientExtension)
        for listed in (await skills.list_skills()).skills:
            skill = (await skills.get_skill(listed.uri)).skill
            files = [(await skills.read_file(skill, file.uri)).content.hex() for file in skill.resources]
            children = await skills.read_directory(skill.uri.removesuffix("/SKILL.md"))
            seen["skills"][skill.uri] = [sorted(files), len(children.resources)]
        for tool in (await client.list_tools()).tools:
            if (ui := (tool.meta or {}).get("ui", {})) and "visibility" not in ui:
                [page] = (await client.read_resource(ui["resourceUri"])).contents
                said = (await client.call_tool(tool.name, {})).content[0].text
                seen["views"][ui["resourceUri"]] = [page.text, page.meta["ui"]["csp"]["connectDomains"], said]
    print(json.dumps(seen))


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1] == "serve" else anyio.run(use, *sys.argv[2:])
