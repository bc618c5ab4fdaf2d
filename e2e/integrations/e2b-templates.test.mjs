// Builds templates with E2B's JavaScript SDK, in the fleet that test_e2b_builds.py names.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { BuildError, Sandbox, Template, waitForPort } from "e2b";

for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL"]) {
  assert.match(process.env[name] ?? "", /^http:\/\/127\.0\.0\.1:/, `${name} must name a local fleet`);
}

const folder = mkdtempSync(join(tmpdir(), "e2b-template-"));
after(() => rmSync(folder, { recursive: true }));

test("build, tag and start", async () => {
  mkdirSync(join(folder, "site"));
  writeFileSync(join(folder, "site", "index.html"), "é");
  const template = Template({ fileContextPath: folder })
    .fromBaseImage()
    .setWorkdir("/site")
    .copy(".", "all")
    .copy("site/*.html", ".", { mode: 0o600 })
    .runCmd("stat -c 'mode %a' index.html")
    .setStartCmd("python3 -m http.server -b 127.0.0.1 8125", waitForPort(8125));
  const log = [];
  const built = await Template.build(template, "js:v1", { memoryMB: 640, onBuildLogs: ({ message }) => log.push(message) });
  assert.ok(log.includes("mode 600"), log.join("\n"));

  assert.equal((await Template.assignTags("js:v1", "live")).buildId, built.buildId);
  await Template.removeTags("js", "v1");
  assert.deepEqual((await Template.getTags(built.templateId)).map(({ tag }) => tag), ["live"]);
  assert.deepEqual([await Template.exists("js"), await Template.exists("js:v1")], [true, false]);

  const sandbox = await Sandbox.create("js:live");
  assert.equal((await sandbox.commands.run("curl -sS 127.0.0.1:8125 127.0.0.1:8125/all/site/")).stdout, "éé");
  assert.equal((await sandbox.getInfo()).memoryMB, 640);
  await sandbox.kill();
});

test("failures", async () => {
  const template = Template().fromBaseImage().setEnvs({ CODE: "3" }).runCmd("exit $CODE");
  await assert.rejects(Template.build(template, "js-bad"), (error) => error instanceof BuildError && /RUN exit \$CODE/.test(error.message));

  const build = await Template.buildInBackground(template, "js-bad", { apiHeaders: { "Sandfleet-Network": "mirror" } });
  let status;
  while ((status = await Template.getBuildStatus(build)).status === "building") await setTimeout(50);
  assert.deepEqual([status.status, status.reason.step], ["error", "2"]);
});
