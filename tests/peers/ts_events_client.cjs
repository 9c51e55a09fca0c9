// Subscribes with the official TypeScript SDK, and prints what it got as JSON.
// Usage: ts_events_client.cjs MODE PREFIX (URL | COMMAND...)

const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { EventsClientExtension } = require("@modelcontextprotocol/client/ext/events");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const [delivery, prefix, command, ...args] = process.argv.slice(2);

async function take(subscription, count) {
  const numbers = [];
  for await (const event of subscription) {
    if (event.name !== `${prefix}tick`) throw new Error(`an event is named ${event.name}`);
    if (numbers.push(event.data.n) === count) break;
  }
  return numbers;
}

async function main() {
  const events = new EventsClientExtension({ pollIntervalFloorMs: 100 });
  const options = { versionNegotiation: { mode: "auto" }, extensions: [events] };
  const client = new Client({ name: "typescript", version: "0" }, options);
  const errors = [];
  client.onerror = (error) => errors.push(error.message);
  await client.connect(
    command.startsWith("http")
      ? new StreamableHTTPClientTransport(new URL(command))
      : new StdioClientTransport({ command, args, env: process.env }),
  );
  const names = (await events.list()).events.map((type) => type.name);
  const name = `${prefix}tick`;
  const even = await events.subscribe({ name, arguments: { every: 2 }, delivery });
  const cursor = even.cursor;
  await client.callTool({ name: `${prefix}emit`, arguments: { numbers: [1, 2, 3, 4] } });
  const live = await take(even, 2);
  const replayed = await take(await events.subscribe({ name, delivery, cursor }), 4);
  let gaps = 0;
  await take(await events.subscribe({ name, delivery, cursor: "stale", onGap: () => gaps++ }), 1);
  const last = await events.subscribe({ name, delivery });
  await client.callTool({ name: `${prefix}retire`, arguments: {} });
  const ended = await take(last, 1).catch((error) => error.code);
  await client.close();
  process.stdout.write(JSON.stringify({ names, live, replayed, gaps, ended, errors }), () => process.exit(0));
}

main();
