// The ordinary tools of catalog.py on the official TypeScript SDK. Usage: ordinary_ts_sdk.cjs [TOOLS]

const { setTimeout: sleep } = require("node:timers/promises");
const { McpServer } = require("@modelcontextprotocol/server");
const { serveStdio } = require("@modelcontextprotocol/server/stdio");
const { z } = require("zod");

const row = z.object({
  id: z.number().int(),
  name: z.string(),
  email: z.string(),
  score: z.number(),
  active: z.boolean(),
  note: z.string().nullable(),
});
const table = {
  rows: Array.from({ length: 100 }, (_, n) => ({
    id: n,
    name: `Customer ${n}`,
    email: `customer${n}@example.org`,
    score: n + 0.25,
    active: n % 2 === 0,
    note: n % 3 ? null : "Call back",
  })),
};
const search = {
  description: "Search one collection of records, and give those that match the query, the best first.",
  inputSchema: z.object({
    query: z.string(),
    limit: z.number().int().default(10),
    after: z.string().nullable().default(null),
    exact: z.boolean().default(false),
  }),
};
const said = (text) => ({ content: [{ type: "text", text }] });

serveStdio(() => {
  const server = new McpServer({ name: "ordinary", version: "0" });
  if (process.argv[2]) {
    for (let n = 0; n < Number(process.argv[2]); n++) {
      server.registerTool(`search_${n}`, search, async ({ query }) => said(query));
    }
    return server;
  }
  const inputSchema = z.object({ text: z.string() });
  server.registerTool("plain", { inputSchema }, ({ text }) => said(text));
  server.registerTool("echo", { inputSchema }, async ({ text }) => said(text));
  server.registerTool("wait", { inputSchema }, async ({ text }) => {
    await sleep(1);
    return said(text);
  });
  server.registerTool(
    "rows",
    { inputSchema: z.object({}), outputSchema: z.object({ rows: z.array(row) }) },
    async () => ({ ...said(JSON.stringify(table)), structuredContent: table }),
  );
  return server;
});
