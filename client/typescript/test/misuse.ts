// It is compiled and not run: the installed types must refuse each of these.
import { Client } from "sandfleet";

const client = new Client();
// @ts-expect-error: neither code nor a command
await client.run({ language: "bash" });
// @ts-expect-error: a misspelt limit
await client.run({ code: "", limits: { timeout: 1 } });
// @ts-expect-error: no such tier
await client.session({ tier: "vm" });
// @ts-expect-error: a misspelt field of the result
console.log((await client.run({ code: "" })).stdot);
