// Skills on the official TypeScript SDK.
// `serve FOLDER` is a stdio server. `use REVISION COMMAND...` is a client, which prints what it saw as JSON.
const [role, ...rest] = process.argv.slice(2);

async function serve(folder) {
  const { McpServer } = require("@modelcontextprotocol/server");
  const { loadSkills } = require("@modelcontextprotocol/server/ext/skills/node");
  const { serveStdio } = require("@modelcontextprotocol/server/stdio");
  const skills = await loadSkills(folder);
  serveStdio(() => new McpServer({ name: "sdk-ts", version: "0" }, { extensions: [skills] }));
}

async function use(revision, command, ...args) {
  const { Client } = require("@modelcontextprotocol/client");
  const { SkillsClient } = require("@modelcontextprotocol/client/ext/skills");
  const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");
  const era = revision > "2026" ? { versionNegotiation: { mode: "auto" } } : { supportedProtocolVersions: [revision] };
  const client = new Client({ name: "ts-client", version: "0" }, era);
  await client.connect(new StdioClientTransport({ command, args }));
  const skills = new SkillsClient(client);
  const seen = {};
  for (const { uri } of (await skills.list()).skills) {
    const { skill } = await skills.get(uri);
    const files = await Promise.all(skill.resources.map((file) => skills.read(skill, file.uri)));
    const { resources } = await skills.readDirectory(uri.replace(/\/SKILL\.md$/, ""));
    seen[uri] = [files.map((file) => Buffer.from(file.bytes).toString("hex")).sort(), resources.length];
  }
  await client.close();
  console.log(JSON.stringify({ skills: seen }));
}

({ serve, use })[role](...rest).catch((error) => {
  console.error(error);
  process.exit(1);
});
