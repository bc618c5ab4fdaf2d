// A call as a program to paste. Each works whatever the code holds, and none holds the key.

/** A request whose fields are all text. */
export type Call = { code: string } & Record<string, string>;

export interface Target {
  url: string;
  keyed: boolean;
}

// What a terminal, an editor or a clipboard might change, or act on.
const UNSAFE = /(?![\n ])[\p{C}\p{Z}]/gu;

const hex = (unit: number, digits: number): string => unit.toString(16).padStart(digits, "0");
const asUnits = (character: string): string => character.replace(/[^]/g, (unit) => `\\u${hex(unit.charCodeAt(0), 4)}`);
const json = (value: unknown): string => JSON.stringify(value, null, 2).replace(UNSAFE, asUnits);

function curl(call: Call, { url, keyed }: Target): string {
  const key = keyed ? ` \\\n  -H "Authorization: Bearer $SANDFLEET_API_KEY"` : "";
  // The shell reads nothing in a quoted here-document, and no line of JSON can end it.
  return `curl -sS '${url}/v1/executions'${key} \\\n  -H 'Content-Type: application/json' --data-binary @- <<'JSON'\n${json(call)}\nJSON\n`;
}

function pythonString(text: string): string {
  const escaped = text
    .replaceAll("\\", "\\\\")
    .replace(UNSAFE, (character) => (character === "\t" ? "\\t" : `\\U${hex(character.codePointAt(0)!, 8)}`));
  return text.includes("\n") ? `"""\\\n${escaped.replace(/"(?="|$)/g, '\\"')}"""` : `"${escaped.replaceAll('"', '\\"')}"`;
}

function python({ code, ...fields }: Call, { url, keyed }: Target): string {
  const options = Object.entries(fields).map(([name, value]) => `, ${name}=${pythonString(value)}`);
  return `from sandfleet import Client

code = ${pythonString(code)}

client = Client(${pythonString(url)})${keyed ? "  # It reads SANDFLEET_API_KEY." : ""}
result = client.run(code${options.join("")})
print(result.status, result.stdout, result.stderr, sep="\\n")
`;
}

function typescript({ code, ...fields }: Call, { url, keyed }: Target): string {
  const options = Object.entries(fields).map(([name, value]) => `, ${name}: ${json(value)}`);
  return `import { Client } from "sandfleet";

const code = \`${code.replace(/\\|`|\$(?={)/g, "\\$&").replace(UNSAFE, (character) => (character === "\t" ? "\\t" : asUnits(character)))}\`;

const client = new Client({ url: ${json(url)} });${keyed ? " // It reads SANDFLEET_API_KEY." : ""}
const result = await client.run({ code${options.join("")} });
console.log([result.status, result.stdout, result.stderr].join("\\n"));
`;
}

export const snippets = [
  { name: "curl", language: "bash", write: curl, needs: "" },
  { name: "Python", language: "python", write: python, needs: "Install the client from a clone of Sandfleet: pip install ./client/python" },
  {
    name: "TypeScript",
    language: "typescript",
    write: typescript,
    needs: "Pack the client in a clone of Sandfleet, and install the tarball: cd client/typescript && npm ci && npm pack",
  },
] as const;
