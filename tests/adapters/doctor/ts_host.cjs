// The official TypeScript client as a host. It prints the doctor's table.
// Usage: ts_host.cjs REVISION SECONDS_TO_STAY (URL | COMMAND...)

const { setTimeout: sleep } = require("node:timers/promises");
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const [revision, stay, target, ...args] = process.argv.slice(2);
let onChanged;
const changed = new Promise((resolve) => (onChanged = resolve));
const client = new Client(
  { name: "ts-host", version: "0" },
  {
    capabilities: { roots: {} },
    listChanged: { tools: { onChanged } },
    ...(revision === "2026-07-28"
      ? { versionNegotiation: { mode: "auto" } }
      : { supportedProtocolVersions: [revision] }),
  },
);
client.setRequestHandler("roots/list", () => ({ roots: [] }));
const call = (name, values, options) => client.callTool({ name, arguments: values }, options);

async function main() {
  await client.connect(
    target.includes("://")
      ? new StreamableHTTPClientTransport(new URL(target))
      : new StdioClientTransport({ command: target, args, stderr: "ignore" }),
  );
  await client.listTools();
  await client.listPrompts();
  await call("doctor_change", {});
  await changed;
  await call("doctor_ask", { feature: "roots" });
  const abort = new AbortController();
  await call("doctor_slow", {}, { signal: abort.signal, onprogress: () => abort.abort() }).catch(() => {});
  await Promise.all([call("doctor_slow", { seconds: 0.2 }), call("doctor_slow", { seconds: 0.2 })]);
  await sleep(1000 * stay);
  console.log((await call("doctor_report", {})).content[0].text);
  await client.close();
}

main();
