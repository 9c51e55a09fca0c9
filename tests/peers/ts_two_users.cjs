// As sdk_v2_two_users.py, with the official TypeScript SDK.
// Usage: ts_two_users.cjs REVISION LISTENING_URL CALLING_URL

const { setTimeout: sleep } = require("node:timers/promises");
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");

const [revision, listening, calling] = process.argv.slice(2);
const stateless = revision === "2026-07-28";
const heard = { ann: [], bob: [] };

async function connect(user, url, notices) {
  const options = stateless ? { versionNegotiation: { mode: "auto" } } : { supportedProtocolVersions: [revision] };
  const client = new Client({ name: user, version: "0" }, options);
  for (const method of ["notifications/tools/list_changed", "notifications/prompts/list_changed"]) {
    client.setNotificationHandler(method, () => void notices.push(method));
  }
  const requestInit = { headers: { Authorization: `Bearer ${user}-0123456789abcdef` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  return client;
}

async function until(topic, ...users) {
  while (!users.every((user) => heard[user].includes(`notifications/${topic}/list_changed`))) await sleep(10);
}

async function main() {
  const clients = {};
  for (const user in heard) {
    const client = (clients[user] = await connect(user, listening, heard[user]));
    if (stateless) await client.listen({ toolsListChanged: true, promptsListChanged: true });
    await client.listTools();
  }
  const caller = await connect("ann", calling, []);
  await caller.callTool({ name: "grant" });
  await until("tools", "ann");
  await caller.callTool({ name: "announce" });
  await until("prompts", "ann", "bob");
  const tools = {};
  for (const user in heard) tools[user] = (await clients[user].listTools()).tools.map((tool) => tool.name);
  process.stdout.write(JSON.stringify({ heard, tools }), () => process.exit(0));
}

main();
