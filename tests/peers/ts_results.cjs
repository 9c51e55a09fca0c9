// Call every tool with the official TypeScript SDK, and print the results that it refused as JSON.
// Usage: ts_results.cjs REVISION COMMAND...

const { Client } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const [revision, command, ...args] = process.argv.slice(2);
const era =
  revision === "2026-07-28" ? { versionNegotiation: { mode: "auto" } } : { supportedProtocolVersions: [revision] };

async function main() {
  const client = new Client({ name: "ts-client", version: "0" }, era);
  await client.connect(new StdioClientTransport({ command, args, env: { TZ: "Europe/Amsterdam" } }));
  const { tools } = await client.listTools();
  const refused = {};
  for (const { name } of tools) {
    try {
      const result = await client.callTool({ name });
      if (result.isError) refused[name] = result.content[0].text;
    } catch (error) {
      refused[name] = String(error);
    }
  }
  console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), called: tools.length, refused }));
  await client.close();
}

main();
