// As our_events.py, with the official TypeScript SDK. Usage: ts_events_server.cjs [--http PORT]

const { createServer } = require("node:http");
const { toNodeHandler } = require("@modelcontextprotocol/node");
const { McpServer, createMcpHandler } = require("@modelcontextprotocol/server");
const { EventsExtension } = require("@modelcontextprotocol/server/ext/events");
const { serveStdio } = require("@modelcontextprotocol/server/stdio");
const { z } = require("zod");

const events = new EventsExtension({ defaultNextPollMs: 1000 });
const tick = events.registerEvent("tick", {
  emitOnly: true,
  replay: true,
  inputSchema: z.object({ every: z.number().int().default(1).meta({ "x-mcp-header": "Every" }) }),
  payloadSchema: z.object({ n: z.number().int() }),
  match: (context, event, { every }) => event.data.n % every === 0,
});

function make() {
  const server = new McpServer({ name: "typescript", version: "0" }, { extensions: [events] });
  server.registerTool("emit", { inputSchema: z.object({ numbers: z.array(z.number()) }) }, async ({ numbers }) => {
    for (const n of numbers) await tick.emit({ data: { n } });
    return { content: [] };
  });
  server.registerTool("retire", {}, () => (tick.remove(), { content: [] }));
  return server;
}

const port = process.argv[3];
if (port) createServer(toNodeHandler(createMcpHandler(make))).listen(Number(port), "127.0.0.1");
else serveStdio(make);
