import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, InvalidRequest } from "sandfleet";

const client = new Client();
const executions = [0, 1, 2].map((n) => ({ code: `print(${n})` }));

test("a batch keeps its order, and a refusal takes its job's place", async () => {
  const answers = await client.runBatch({ executions: [...executions, { code: "", language: "tcl" }], concurrency: 2 });
  const refused = answers.pop();
  assert(refused instanceof InvalidRequest);
  assert.equal(refused.field, "executions[3].language");
  assert.deepEqual(answers.map((result) => result.stdout), ["0\n", "1\n", "2\n"]);
  assert.deepEqual(await client.runBatch({ executions: [] }), []);
});

test("an invalid job refuses its batch", async () => {
  await assert.rejects(client.runBatch({ executions: [...executions, { cod: "" }] }), { field: "executions[3].cod" });
  await assert.rejects(client.runBatch(executions), /a batch is an object/);
});

test("a submitted batch is taken up by its key, and streams as its jobs end", async () => {
  const batch = { executions: [{ command: ["sleep", "600"] }, executions[1]], idempotency_key: "submitted" };
  const [slow] = await client.submitBatch(batch);
  const seen = [];
  for await (const [index, result] of client.streamBatch(batch)) {
    if (seen.push([index, result.status]) === 1) await client.cancel(slow.id);
  }
  assert.deepEqual(seen, [[1, "ok"], [0, "canceled"]]);
});
