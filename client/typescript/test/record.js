// Notes each call of a test, for run.js to find the routes that none has reached.
import { subscribe } from "node:diagnostics_channel";
import { appendFileSync } from "node:fs";

subscribe("undici:request:headers", ({ request, response }) => {
  if (response.statusCode < 300) appendFileSync("calls.txt", `${request.method} ${request.path.split("?")[0]}\n`);
});
