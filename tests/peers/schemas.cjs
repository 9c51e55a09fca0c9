// node schemas.cjs BUNDLE FOLDER writes FOLDER/REVISION/schema.json for each schema in the conformance suite.
// The suite exports none of them. Its bundle has each as an object literal, and then a table of them by revision.
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const REVISIONS = ["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];
const [bundle, folder] = process.argv.slice(2);
const source = fs.readFileSync(bundle, "utf8");

const first = source.search(/[\w$]+=\{\$schema:`[^`]*`,definitions:/);
const table = /;const [\w$]+=\{"2025-03-26":([\w$]+),"2025-06-18":([\w$]+),"2025-11-25":([\w$]+),\[[\w$]+\]:([\w$]+)\}/.exec(source);
if (first < 0 || !table) {
  console.error("This version of the conformance suite keeps its schemas elsewhere; mend tests/peers/schemas.cjs.");
  process.exit(1);
}

const schemas = vm.runInNewContext(`const ${source.slice(first, table.index)}; [${table.slice(1)}]`);
REVISIONS.forEach((revision, index) => {
  fs.mkdirSync(path.join(folder, revision), { recursive: true });
  fs.writeFileSync(path.join(folder, revision, "schema.json"), JSON.stringify(schemas[index]));
});
