// Packs the client, installs the tarball in a new project, and runs the tests there against `sandfleet dev`.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const KEY = "a-key-for-tests";
const OPERATOR_KEY = "an-operators-key";
const source = join(import.meta.dirname, "..");
const root = join(source, "../..");
const project = mkdtempSync(join(tmpdir(), "sandfleet-typescript-"));

function run(program, args, options) {
  return execFileSync(program, args, { cwd: project, encoding: "utf8", stdio: "inherit", timeout: 600_000, ...options });
}

function install() {
  run("npm", ["pack", "--loglevel", "error", "--pack-destination", project], { cwd: source });
  const tarball = readdirSync(project).find((name) => name.endsWith(".tgz"));
  writeFileSync(join(project, "package.json"), '{"type": "module"}');
  run("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", "--loglevel", "error", `./${tarball}`]);
  cpSync(import.meta.dirname, project, { recursive: true });

  const manual = readFileSync(join(root, "docs/clients.md"), "utf8");
  writeFileSync(join(project, "manual.ts"), /```ts\n(.*?)```/s.exec(manual)[1]);
  const flags = ["--strict", "--module", "nodenext", "--target", "es2022", "--lib", "esnext"];
  run(join(source, "node_modules/.bin/tsc"), [...flags, "manual.ts", "misuse.ts"]);
}

function startFleet() {
  const keyed = (key) => `api_key_sha256 = ["${createHash("sha256").update(key).digest("hex")}"]`;
  const policy = `tenant "acme" {\n ${keyed(KEY)}\n allow_root = true\n allow_builds = true\n}\noperator "op" { ${keyed(OPERATOR_KEY)} }\n`;
  writeFileSync(join(project, "policy.hcl"), policy);
  const flags = "--listen 127.0.0.1:0 --nats-listen 127.0.0.1:0 --data-dir data --config policy.hcl --slots 4";
  const binary = process.env.SANDFLEET_BIN ?? join(root, "bin/sandfleet");
  const args = ["dev", ...flags.split(" "), "--log-level", "warn", "--drain-timeout", "2s"];
  return spawn(binary, args, { cwd: project, stdio: ["ignore", "pipe", "inherit"] });
}

async function addressOf(fleet) {
  for await (const line of createInterface(fleet.stdout)) {
    if (!line.startsWith("HTTP API:")) continue;
    const url = line.split(" ").at(-1);
    for (const deadline = Date.now() + 120_000; !(await fetch(url + "/readyz")).ok; await sleep(100)) {
      assert(Date.now() < deadline, "the fleet never became ready");
    }
    return url;
  }
  throw new Error("the fleet did not start");
}

function checkEveryRouteWasCalled() {
  const called = readFileSync(join(project, "calls.txt"), "utf8");
  const routes = [...readFileSync(join(root, "docs/openapi.yaml"), "utf8").matchAll(/^ {2}(\/\S+):\n((?: {4}.*\n)+)/gm)];
  const operations = routes.flatMap(([, path, body]) =>
    [...body.matchAll(/^ {4}(get|put|post|patch|delete):/gm)].map(([, method]) => `${method.toUpperCase()} ${path}`),
  );
  const missed = operations.filter((name) => !new RegExp(`^${name.replace(/{\w+}/g, "[^/\\n]*")}$`, "m").test(called));
  assert(operations.length > 0);
  assert.deepEqual(missed, [], "no test called these routes");
  console.log(`The tests called all ${operations.length} operations of docs/openapi.yaml.`);
}

let fleet;
try {
  install();
  fleet = startFleet();
  const env = { ...process.env, SANDFLEET_URL: await addressOf(fleet), SANDFLEET_API_KEY: KEY, OPERATOR_KEY };
  const tests = readdirSync(project).filter((name) => name.endsWith(".test.js"));
  for (const files of [tests, ["operator.last.js"]]) {
    run(process.execPath, ["--import", "./record.js", "--test", "--test-reporter", "spec", ...files], { env });
  }
  checkEveryRouteWasCalled();
} finally {
  if (fleet?.kill()) await once(fleet, "exit");
  rmSync(project, { recursive: true });
}
