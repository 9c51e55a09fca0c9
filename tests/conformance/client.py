"""A host for the official conformance suite, on the public API. It uses all that the server offers."""

import contextlib
import json
import os
import sys
import urllib.request

import anyio

from mcp_adapters import (
    AuthError,
    Client,
    ClientCredentials,
    EnterpriseIdentity,
    IdentityProvider,
    OAuth,
    WorkloadIdentity,
)
from mcp_core import HttpError
from mcp_core.extensions.skills import SkillMismatch

SCENARIO = os.environ.get("MCP_CONFORMANCE_SCENARIO", "")
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
# The scenarios in which the right thing to do is to give up.
HOPELESS = {"scope-retry-limit", "resource-mismatch", "metadata-issuer-mismatch"} | {
    f"iss-{fault}" for fault in ("supported-missing", "wrong-issuer", "unexpected", "normalized")
}
SAMPLES = {"string": "text", "number": 2, "integer": 3, "boolean": True, "array": [], "object": {}}


def sample_of(schema):
    """A value for each required field. The rest are left to their defaults."""
    fields = schema.get("properties", {})
    return {name: SAMPLES.get(fields.get(name, {}).get("type")) for name in schema.get("required", [])}


def fill_in(params):
    return {"action": "accept", "content": sample_of(params.to_wire()["requestedSchema"])}


def calls_for(tools):
    schemas = {tool.name: tool.input_schema for tool in tools}
    if "toolCalls" in CONTEXT:
        return [(call["name"], call["arguments"]) for call in CONTEXT["toolCalls"]]
    if SCENARIO == "json-schema-ref-no-deref":  # Its server lists a tool that it cannot run.
        return []
    if "json_schema_echo" in schemas:
        return [("json_schema_echo", {"schema": schemas["json_schema_2020_12_tool"]})]
    return [(name, sample_of(schema)) for name, schema in schemas.items()]


def browse(url):
    """The suite's login page asks nothing, and redirects at once."""
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=20).close()


def choose_auth():
    """Configured as a user would, from what the scenario hands out."""
    client = {name: CONTEXT.get(name) for name in ("client_id", "client_secret")}
    if "valid_jwt" in CONTEXT:
        return WorkloadIdentity(CONTEXT["valid_jwt"], **client)
    if "idp_id_token" in CONTEXT:
        provider = IdentityProvider(CONTEXT["idp_token_endpoint"], CONTEXT["idp_client_id"])
        return EnterpriseIdentity(provider, CONTEXT["idp_id_token"], **client)
    if SCENARIO.startswith("auth/client-credentials"):
        return ClientCredentials(**client, private_key=CONTEXT.get("private_key_pem"))
    if SCENARIO == "auth/basic-cimd":  # The suite compares this URL, and nothing fetches it.
        client["metadata_url"] = "https://conformance-test.local/client-metadata.json"
    return OAuth(open_browser=browse, dpop=SCENARIO.startswith("auth/dpop"), **client)


async def use_skills(client):
    """Load each skill and then read its other files, unless the scenario's user only looks at the list."""
    for skill in await client.skills():
        if SCENARIO != "sep-2640-client-no-prefetch":
            with contextlib.suppress(SkillMismatch):
                for uri in dict.fromkeys([skill.uri, *skill.files]):
                    await client.read_skill(skill, uri)


async def main(url):
    async with Client(
        url, auth=choose_auth(), on_elicit=fill_in, on_sample=lambda params: "Hello."
    ) as client:
        for name, arguments in calls_for(await client.tools()):
            await client.call_tool(name, arguments)
        for resource in await client.resources():
            await client.read_resource(resource.uri)
        for prompt in await client.prompts():
            await client.get_prompt(prompt.name)
        await use_skills(client)


if __name__ == "__main__":
    try:
        anyio.run(main, sys.argv[1])
    except (AuthError, HttpError) as error:
        if SCENARIO.removeprefix("auth/") not in HOPELESS:
            raise
        sys.exit(f"Gave up: {error}")
