// A drain would hold up the other tests, so this one runs after them.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, Forbidden } from "sandfleet";

const tenant = new Client();
const operator = new Client({ apiKey: process.env.OPERATOR_KEY });

test("only an operator steers a worker, and sees what waits for it", async () => {
  const [{ name }] = (await operator.fleet()).workers;
  await assert.rejects(tenant.drain(name), Forbidden);
  assert((await operator.cordon(name)).cordoned);
  const { id } = await tenant.submit({ code: "1" });
  assert.equal((await operator.executions({ tenant: "acme", status: "queued" })).executions[0].id, id);
  assert((await operator.drain(name)).cordoned);
  assert(!(await operator.uncordon(name)).cordoned);
  assert.equal((await operator.wait(id)).status, "ok");
});
