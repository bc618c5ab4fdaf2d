// Writes src/openapi.ts from the API's description. With --check, it fails if that file is out of date.
import { readFile, writeFile } from "node:fs/promises";

import openapiTS, { astToString } from "openapi-typescript";

const target = new URL("src/openapi.ts", import.meta.url);

// Each of these would let any misspelt field compile.
function transform(schema) {
  if (schema.properties) {
    delete schema.anyOf; // "code or command", which becomes unknown
    if (schema.additionalProperties === true) delete schema.additionalProperties; // fields of later releases
  }
}

const types = await openapiTS(new URL("../../docs/openapi.yaml", import.meta.url), { defaultNonNullable: false, transform });
const text = "// Generated from docs/openapi.yaml by `npm run generate`. Do not edit.\n\n" + astToString(types);

if (!process.argv.includes("--check")) {
  await writeFile(target, text);
} else if (text !== (await readFile(target, "utf8"))) {
  console.error("client/typescript/src/openapi.ts is out of date; run `make typescript-types`");
  process.exitCode = 1;
}
