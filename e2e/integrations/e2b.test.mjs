// Drives E2B's JavaScript SDK against the fleet that test_e2b_sandboxes.py names.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { CommandExitError, NotFoundError, Sandbox, TimeoutError } from "@e2b/code-interpreter";

for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL"]) {
  assert.match(process.env[name] ?? "", /^http:\/\/127\.0\.0\.1:/, `${name} must name a local fleet`);
}

const metadata = { "suite é": `js ${process.pid}&` };
const sandbox = await Sandbox.create({ metadata });
after(() => sandbox.kill());

test("connect, list, set timeout and kill", async () => {
  const listed = await Sandbox.list({ query: { metadata, state: ["running", "paused"] } }).nextItems();
  assert.deepEqual(listed.map((info) => info.sandboxId), [sandbox.sandboxId]);

  const other = await Sandbox.connect((await Sandbox.create()).sandboxId);
  await other.setTimeout(5_000_000);
  assert.ok((await other.getInfo()).endAt - Date.now() > 4_000_000);
  await other.kill();
  assert.equal(await other.isRunning(), false);
  await assert.rejects(other.runCode("1"), TimeoutError);
});

test("results, callbacks and errors", async () => {
  let printed = "";
  const execution = await sandbox.runCode("x = 42\nprint('é😀' * 100000)\nx", { onStdout: ({ line }) => (printed += line) });
  assert.equal(execution.text, "42");
  assert.ok(printed === "é😀".repeat(100000) + "\n", "characters were split or lost");
  assert.equal((await sandbox.runCode("x / 0")).error.name, "ZeroDivisionError");

  const plot = await sandbox.runCode("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()");
  assert.equal(Buffer.from(plot.results[0].png, "base64").toString("latin1", 1, 4), "PNG");
});

test("a timeout interrupts the cell and keeps its state", async () => {
  await sandbox.runCode("import time\nkept = 1");
  await assert.rejects(sandbox.runCode("time.sleep(100)\nkept = 2", { timeoutMs: 500 }), TimeoutError);
  assert.equal((await sandbox.runCode("kept")).text, "1");
});

test("JavaScript cells", async () => {
  await sandbox.runCode("let n = 6", { language: "js" });
  assert.equal((await sandbox.runCode("n * 7", { language: "javascript" })).text, "42");
  assert.equal((await sandbox.runCode("missing", { language: "js" })).error.name, "ReferenceError");
});

test("contexts", async () => {
  const context = await sandbox.createCodeContext();
  await sandbox.runCode("own = 1", { context });
  assert.equal((await sandbox.runCode("own")).error.name, "NameError");
  assert.ok((await sandbox.listCodeContexts()).some(({ id }) => id === context.id));
  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.runCode("own", { context })).error.name, "NameError");
  await sandbox.removeCodeContext(context);
  await assert.rejects(sandbox.runCode("1", { context }), NotFoundError);
});

test("files", async () => {
  await sandbox.files.write([{ path: "js/a.txt", data: "é" }, { path: "js/b.bin", data: new Uint8Array([0, 255]).buffer }]);
  await sandbox.files.write("js/empty", "");
  assert.equal(await sandbox.files.read("js/a.txt"), "é");
  assert.equal(await sandbox.files.read("js/empty"), "");
  assert.deepEqual([...(await sandbox.files.read("js/b.bin", { format: "bytes" }))], [0, 255]);
  assert.deepEqual((await sandbox.files.list("js")).map(({ name, size }) => [name, size]), [["a.txt", 2], ["b.bin", 2], ["empty", 0]]);
  await sandbox.files.remove("js");
  assert.equal(await sandbox.files.exists("js"), false);
  await assert.rejects(sandbox.files.read("js/a.txt"), NotFoundError);
});

test("commands", async () => {
  assert.equal((await sandbox.commands.run("echo $A", { envs: { A: "é" } })).stdout, "é\n");
  await assert.rejects(sandbox.commands.run("exit 3"), (error) => error instanceof CommandExitError && error.exitCode === 3);

  const reader = await sandbox.commands.run("read line; echo got $line", { background: true, stdin: true });
  assert.deepEqual((await sandbox.commands.list()).map(({ pid }) => pid), [reader.pid]);
  await sandbox.commands.sendStdin(reader.pid, "it\n");
  assert.equal((await reader.wait()).stdout, "got it\n");

  const sleeper = await sandbox.commands.run("sleep 600", { background: true });
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), CommandExitError);
});

test("a watch, a terminal and a pause", async () => {
  await sandbox.files.makeDir("js");
  let notice;
  const changed = new Promise((resolve) => (notice = resolve));
  const watch = await sandbox.files.watchDir("js", notice);
  let shown = "";
  const terminal = await sandbox.pty.create({ rows: 24, cols: 80, onData: (data) => (shown += Buffer.from(data)) });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size | tee js/size; exit\n"));
  await terminal.wait();
  assert.match(shown, /24 80/);
  assert.equal((await changed).name, "size");
  await watch.stop();

  assert.equal(await sandbox.pause(), true);
  assert.equal(await sandbox.isRunning(), false);
  await sandbox.connect();
  assert.equal(await sandbox.files.read("js/size"), "24 80\n");
});

test("the rest is not supported", async () => {
  assert.match((await sandbox.runCode("1", { language: "cobol" })).error.value, /not supported/);
});
