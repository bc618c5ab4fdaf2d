// Images, made of the host's static busybox.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, symlinkSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { before, test } from "node:test";

import { Client, NotFound } from "sandfleet";

const client = new Client();
const skip = process.getuid() !== 0 && "a build's steps need a worker that is root";

before(async () => {
  cpSync("/bin/busybox", "tiny/bin/busybox", { dereference: true });
  symlinkSync("busybox", "tiny/bin/sh");
  const tar = execFileSync("tar", ["-cC", "tiny", "bin"], { maxBuffer: 64 << 20 });
  const { digest } = await client.putLayer(tar);
  assert.deepEqual(await client.putLayer(tar, { digest }), await client.layer(digest));
  const architecture = process.arch === "x64" ? "amd64" : process.arch;
  const config = { os: "linux", architecture, rootfs: { type: "layers", diff_ids: [digest] } };
  await client.createImage({ name: "tiny", config_base64: btoa(JSON.stringify(config)) });
});

test("an image is named, exported and deleted", async () => {
  const name = "team/archive";
  const { digest } = await client.createImage({ name, image: "tiny" });
  assert.equal((await client.image(name)).digest, digest);
  assert((await client.images()).some((image) => image.name === name));
  assert((await buffer(await client.exportImage(name))).includes("index.json"));
  await client.deleteImage(name);
  await assert.rejects(client.exportImage(name), NotFound);
});

test("a build passes on its log, and names the step that failed", { skip }, async () => {
  let log = "";
  const dockerfile = "FROM tiny\nRUN echo $((6 * 7))nd\nRUN echo $((1 + 2))rd; exit 1";
  const building = client.createImage({ name: "built", dockerfile }, { log: (text) => (log += text) });
  await assert.rejects(building, { name: "BuildFailed", line: 3, output: /3rd/ });
  assert.match(log, /42nd/);
});
