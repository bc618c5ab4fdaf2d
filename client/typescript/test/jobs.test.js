import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Client, InvalidRequest, NotFound, Unauthenticated } from "sandfleet";

const client = new Client();
const SLOW = { code: "import time\nprint(1, flush=True)\ntime.sleep(600)" };

test("the manual's example prints what its comments say", () => {
  const promised = [...readFileSync("manual.ts", "utf8").matchAll(/\/\/ prints (.*)/g)].map((match) => match[1]);
  const printed = execFileSync(process.execPath, ["manual.js"], { encoding: "utf8" });
  assert(promised.length > 0);
  assert.deepEqual(printed.split("\n").filter(Boolean), promised);
});

test("a job is run, submitted and canceled", async () => {
  const traceparent = `00-${"ab".repeat(16)}-${"cd".repeat(8)}-01`;
  const failed = await client.run({ code: "print(input()); 1 / 0", stdin: "é" }, { traceparent });
  assert.deepEqual([failed.stdout, failed.exception.name, failed.trace_id], ["é\n", "ZeroDivisionError", "ab".repeat(16)]);
  assert.equal((await client.wait((await client.submit({ command: ["echo", "a"] })).id)).stdout, "a\n");
  const { id } = await client.submit(SLOW);
  assert.match((await client.result(id)).status, /queued|running/);
  assert.equal((await client.cancel(id)).status, "canceled");
});

test("a stream keeps characters whole, and ends with the result", async () => {
  const events = [];
  for await (const event of client.stream({ code: "print('€' * 50000)" })) events.push(event);
  assert.equal(events.pop().result.status, "ok");
  assert.equal(events.map((event) => event.text).join(""), "€".repeat(50000) + "\n");
});

test("leaving a stream cancels its job", async () => {
  const stream = client.stream(SLOW);
  const { value: first } = await stream.next();
  await stream.return();
  assert.equal((await client.result(first.id)).status, "canceled");
});

test("aborting a silent stream cancels its job", async () => {
  const job = { command: ["sleep", "600"], idempotency_key: "silent" };
  await assert.rejects(client.stream(job, { signal: AbortSignal.timeout(200) }).next(), { name: "TimeoutError" });
  assert.equal((await client.run(job)).status, "canceled");
});

test("refusals have types", async () => {
  const misspelt = { code: "1", limits: { timeout: 1 } };
  await assert.rejects(client.run(misspelt), { name: "InvalidRequest", code: "invalid_request", field: "limits.timeout" });
  await assert.rejects(client.stream(misspelt).next(), InvalidRequest);
  await assert.rejects(client.result("../fleet"), NotFound);
  await assert.rejects(client.result(undefined), /id is missing/);
  await assert.rejects(client.run("print(1)"), /a request is an object/);
  await assert.rejects(new Client({ apiKey: "wrong" }).fleet(), Unauthenticated);
  assert.throws(() => new Client({ url: "nats://127.0.0.1:4222" }), /speaks HTTP/);
  assert.throws(() => new Client({ apiKey: "a\nb" }), /API key/);
});

test("the fleet is described", async () => {
  await client.health();
  await client.ready();
  assert.equal((await client.fleet()).workers[0].slots, 4);
});
