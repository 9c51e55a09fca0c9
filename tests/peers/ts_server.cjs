// A server on the official TypeScript SDK, over HTTP, for both eras. Usage: ts_server.cjs --http PORT
const { randomUUID } = require("node:crypto");
const { createServer } = require("node:http");
const { NodeStreamableHTTPServerTransport, toNodeHandler } = require("@modelcontextprotocol/node");
const { McpServer, acceptedContent, createMcpHandler, inputRequired } = require("@modelcontextprotocol/server");
const { z } = require("zod");

const said = (text) => ({ content: [{ type: "text", text }] });
const grown = new Set();
const sessions = new Map();
const person = { type: "object", properties: { name: { type: "string" } }, required: ["name"] };

function make(stateless) {
  const server = new McpServer({ name: "sdk-ts", version: "0" });
  const tools = new Map();
  const add = (name) => tools.set(name, server.registerTool(name, {}, async () => said(name)));
  const changing = (name, change) =>
    server.registerTool(name, { inputSchema: z.object({ name: z.string() }) }, async ({ name }) => {
      change(name);
      if (stateless) handler.notify.toolsChanged(); // In a session, the SDK announces the change itself.
      return said("done");
    });
  grown.forEach(add);
  changing("grow", (name) => (grown.add(name), add(name)));
  changing("shrink", (name) => (grown.delete(name), tools.get(name).remove()));
  server.registerTool("elicit", {}, async (ctx) => {
    const question = { message: "Who are you?", requestedSchema: person };
    const answer = stateless
      ? acceptedContent(ctx.mcpReq.inputResponses, "person")
      : (await server.server.elicitInput(question)).content; // This goes on the session's GET stream.
    if (answer) return said(`${answer.name} is 30`);
    return inputRequired({ inputRequests: { person: inputRequired.elicit(question) } });
  });
  return server;
}

const handler = createMcpHandler(() => make(true), { legacy: "reject" });
const serveStateless = toNodeHandler(handler);

createServer(async (request, response) => {
  if (request.headers["mcp-protocol-version"] === "2026-07-28") return serveStateless(request, response);
  let transport = sessions.get(request.headers["mcp-session-id"]);
  if (!transport) {
    transport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await make(false).connect(transport);
  }
  await transport.handleRequest(request, response);
}).listen(Number(process.argv[3]), "127.0.0.1");
