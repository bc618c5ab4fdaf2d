import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, NotFound } from "sandfleet";

const client = new Client();

test("executions are listed a page at a time, and count as usage", async () => {
  const labels = { test: "history" };
  const good = await client.run({ code: "1", labels });
  const bad = await client.run({ code: "1 / 0", labels });
  const first = await client.executions({ labels, limit: 1, since: new Date(Date.now() - 300_000) });
  const last = await client.executions({ labels, cursor: first.next, status: ["ok", "lost"] });
  assert.deepEqual([...first.executions, ...last.executions].map((e) => e.id), [bad.id, good.id]);
  assert.equal(last.next, undefined);
  assert.equal((await client.execution(bad.id)).program.code, "1 / 0");

  const [mine] = (await client.usage({ since: "1d" })).tenants;
  assert.equal(mine.tenant, (await client.caller()).tenant);
  assert(mine.executions >= 2);
  assert.deepEqual(await client.sessions({ tenant: "other" }), []);
  assert.equal((await client.activity({ window_ms: 60_000 })).step_ms, 2000);
});

test("a failed build leaves a log", async () => {
  await assert.rejects(client.buildLog("team/broken"), NotFound);
  await assert.rejects(client.createImage({ name: "team/broken", dockerfile: "FROM nothing" }));
  assert.match((await client.buildLog("team/broken")).error, /nothing/);
});
