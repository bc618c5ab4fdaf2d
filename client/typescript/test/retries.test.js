// Faults between the client and the fleet, made by a relay that spoils its first answer.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { Client, ConnectionFailed, NotFound, QueueFull, Unavailable } from "sandfleet";

const lose = (response) => response.destroy();
const cut = (response, answer) => response.end(answer.split("event: result")[0]);
const refuse = (status, code, headers) => (response) =>
  response.writeHead(status, headers).end(JSON.stringify({ error: { code, message: code } }));

async function relay(t, spoil, settings) {
  const answers = [];
  const server = createServer(async (request, response) => {
    const { accept = "*/*", authorization } = request.headers;
    const sent = { method: request.method, headers: { accept, authorization }, body: (await text(request)) || null };
    const answer = await fetch(process.env.SANDFLEET_URL + request.url, sent);
    answers.push(await answer.text());
    if (answers.length === 1) spoil(response, answers[0]);
    else response.writeHead(answer.status).end(answers.at(-1));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return [new Client({ url: `http://127.0.0.1:${server.address().port}`, ...settings }), answers];
}

test("a retried job runs once", async (t) => {
  const [client, answers] = await relay(t, lose);
  const { stdout } = await client.run({ code: "import random; print(random.random())" });
  assert.deepEqual(answers.map((answer) => JSON.parse(answer).stdout), [stdout, stdout]);
});

test("a broken stream still ends with the result", async (t) => {
  const [client, answers] = await relay(t, cut);
  const events = [];
  for await (const event of client.stream({ code: "print('once')" })) events.push(event);
  assert.deepEqual([events.pop().result.stdout, answers.length], ["once\n", 2]);
  assert("once\n".startsWith(events.map((event) => event.text).join("")));
});

test("a broken batch sends again only the jobs that lack a result, and runs each once", async (t) => {
  const [client, answers] = await relay(t, (response, answer) => response.end(answer.split("\n\n").find((event) => event.includes("data:")) + "\n\n"));
  const random = { code: "import random; print(random.random())" };
  const results = await client.runBatch({ executions: [random, random, random] });
  assert.deepEqual(answers.map((answer) => answer.match(/^event: result/gm).length), [3, 2]);
  assert.equal(new Set(results.map(({ stdout }) => stdout)).size, 3);
  for (const { stdout } of results) assert(answers[0].includes(JSON.stringify(stdout)));
});

for (const [name, make] of Object.entries({
  "a cell": (client) => client.attach("none").run({ code: "1" }),
  "a new session": (client) => client.session({ image: "none" }),
  "a snapshot": (client) => client.attach("none").snapshot(),
  "a fork": (client) => client.attach("none").fork(),
  "a rollback": (client) => client.attach("none").rollback("a"),
  "a command": (client) => client.attach("none").start({ command: ["true"] }),
  "an input": (client) => client.attach("none").attachCommand(1).input("a"),
  "a new image": (client) => client.createImage({ name: "a", image: "none" }),
})) {
  test(`${name} is not sent twice`, async (t) => {
    await assert.rejects(make((await relay(t, lose))[0]), ConnectionFailed);
    await assert.rejects(make((await relay(t, refuse(503, "unavailable")))[0]), Unavailable);
  });
}

test("a cell with a key is sent again", async (t) => {
  const [client] = await relay(t, refuse(503, "unavailable"));
  await assert.rejects(client.attach("none").run({ code: "1", idempotency_key: "k" }), NotFound);
});

test("after a 429 any call but an upload is repeated, no sooner than asked", async (t) => {
  const full = refuse(429, "queue_full", { "retry-after": "1" });
  const start = performance.now();
  await assert.rejects((await relay(t, full))[0].attach("none").fork(), NotFound);
  assert(performance.now() - start >= 1000);
  await assert.rejects((await relay(t, full))[0].attach("none").upload("a", "a"), QueueFull);
  await assert.rejects((await relay(t, full, { retries: 0 }))[0].fleet(), { retryAfter: 1 });
});

test("a wrong address names the fix", async (t) => {
  const [client] = await relay(t, (response) => response.end("<html>"));
  await assert.rejects(client.fleet(), /check the URL/);

  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  await once(server.close(), "close");
  await assert.rejects(new Client({ url, retries: 1 }).session(), { unsent: true, message: /sandfleet dev/ });
});
