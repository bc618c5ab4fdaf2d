import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createReadStream, writeFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

import { Client, Conflict, Forbidden, InvalidRequest, NotFound } from "sandfleet";
import { request } from "undici";

const client = new Client();
const ECHO = `
import socket
server = socket.create_server(("127.0.0.1", 7000))
print("ready", flush=True)
with server.accept()[0] as peer:
    while data := peer.recv(65536):
        peer.sendall(data)
`;

async function open(t, settings) {
  const session = await client.session(settings);
  t.after(() => session.close());
  return session;
}

async function printed(command, until) {
  let text = "";
  for await (const part of command.follow()) {
    text += part.events.map((event) => event.text).join("");
    if (until && text.includes(until)) break;
  }
  return text;
}

test("cells keep their variables, also when a stream is left", async (t) => {
  const session = await open(t);
  const stream = session.stream({ code: "import time\nx = 7\nprint(x, flush=True)\ntime.sleep(600)", context: "a" });
  assert.match((await stream.next()).value.text, /^7/);
  await stream.return();
  assert.equal((await session.run({ code: "x", context: "a" })).outputs[0]["text/plain"], "7");
  assert((await session.contexts()).some(({ name }) => name === "a"));
  await session.deleteContext("a");
  assert.equal((await session.run({ code: "x", context: "a" })).exception.name, "NameError");
});

test("a session is found, changed and closed", async (t) => {
  const settings = { labels: { "a&b": "c=d" }, idempotency_key: "once" };
  const session = await open(t, settings);
  assert.equal((await client.session(settings)).id, session.id);
  assert.deepEqual((await client.sessions({ labels: settings.labels })).map(({ id }) => id), [session.id]);
  assert.equal((await session.extend({ pause_after_ms: 600_000 })).pause_after_ms, 600_000);
  assert.deepEqual((await session.setEgress({ deny: ["*"] })).egress, { deny: ["*"] });
  assert((await session.usage())[0].memory_bytes > 0);
  assert.deepEqual((await session.info()).labels, settings.labels);
  await client.attach(session.id).close();
  await assert.rejects(session.info(), NotFound);
});

test("files", async (t) => {
  const session = await open(t);
  const [name, content] = ["a b/ü?#%2F.bin", randomBytes(3 << 20)];
  writeFileSync("local.bin", content);
  const file = await session.upload(name, createReadStream("local.bin"), { mode: 0o600, metadata: { k: "v&w" } });
  assert.deepEqual([file.path, file.mode, file.metadata], ["/home/user/" + name, 0o600, { k: "v&w" }]);
  assert(content.equals(await session.download(name)));
  assert.deepEqual((await session.list("a b")).map(({ size_bytes }) => size_bytes), [content.length]);
  assert.equal((await session.upload("empty", "", { mode: "0640" })).mode, 0o640);
  assert((await session.list()).some((entry) => entry.name === "empty"));

  await assert.rejects(session.upload("/etc/note", "a"), Forbidden);
  await assert.rejects(session.upload("/etc/note", createReadStream("local.bin")), Forbidden);
  assert.equal((await session.upload("/etc/note", "a", { user: "root" })).owner, "root");
  await assert.rejects(session.upload("x", createReadStream("missing")), { code: "ENOENT" });
  await assert.rejects(session.download("a b"), /is a folder/);
  await assert.rejects(session.list(name), /is a file/);
  await assert.rejects(session.remove(".."), InvalidRequest);
  await session.remove("a b");
  await assert.rejects(session.download(name), NotFound);
});

test("snapshots, forks, a rollback and a pause", async (t) => {
  const session = await open(t);
  await session.upload("n", "1");
  const snapshot = await session.snapshot({ name: "one", memory: false });
  assert.equal((await client.snapshot(snapshot.id)).name, "one");
  assert((await client.snapshots()).some(({ id }) => id === snapshot.id));
  await session.upload("n", "2");
  const [fork] = await session.fork();
  t.after(() => fork.close());
  await session.rollback(snapshot.id);
  assert.equal((await session.pause()).state, "paused");
  assert.equal((await session.resume()).state, "running");
  assert.equal(`${await session.download("n")} ${await fork.download("n")}`, "1 2");
  await client.deleteSnapshot(snapshot.id);
  await assert.rejects(client.snapshot(snapshot.id), NotFound);
});

test("commands and terminals", async (t) => {
  const session = await open(t);
  const counter = await session.start({ command: ["sh", "-c", "wc -c; exit 3"], open_stdin: true });
  await counter.input(randomBytes(600_000), { close: true });
  assert.deepEqual(await counter.wait(), { exit_code: 3 });
  assert.equal(await printed(session.attachCommand(counter.pid)), "600000\n");
  assert.deepEqual((await session.commands()).map(({ pid }) => pid), [counter.pid]);

  const shell = await session.start({ command: ["sh", "-c", "read x; stty size; exec sleep 600"], terminal: { rows: 1, cols: 1 } });
  await shell.resize({ rows: 30, cols: 100 });
  await shell.input("\n");
  assert.match(await printed(shell, "100"), /30 100/);
  await assert.rejects(shell.wait({ signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
  await shell.signal("SIGTERM");
  assert.deepEqual(await shell.wait(), { signal: "SIGTERM" });
});

test("a watch", async (t) => {
  const session = await open(t);
  const watch = await session.watch({ path: "/tmp" });
  await session.run({ command: ["mkdir", "/tmp/a"] });
  const { value: first } = await watch.follow().next();
  assert.deepEqual(first.changes, [{ type: "create", name: "a", path: "/tmp/a" }]);
  assert.deepEqual((await watch.read({ from: first.next })).changes, []);
  await watch.close();
  await assert.rejects(watch.read(), NotFound);
});

test("a port, and plain TCP", async (t) => {
  const session = await open(t);
  await session.upload("index.html", "hello");
  await printed(await session.start({ command: ["python3", "-um", "http.server", "8000", "-b", "127.0.0.1"] }), "Serving");
  const { host, search } = new URL((await session.port(8000)).url);
  assert.equal(await (await request(`${process.env.SANDFLEET_URL}/${search}`, { headers: { host } })).body.text(), "hello");

  await assert.rejects(session.connect(7000), Conflict);
  await printed(await session.start({ command: ["python3", "-c", ECHO] }), "ready");
  const [socket, sent] = [await session.connect(7000), randomBytes(2 << 20)];
  const closed = new Promise((resolve) => socket.on("close", resolve));
  socket.write(sent.subarray(0, 10));
  socket.end(sent.subarray(10));
  assert(sent.equals(await buffer(socket)));
  await closed;
});
