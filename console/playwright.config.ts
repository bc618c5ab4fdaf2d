import { execFileSync } from "node:child_process";

import { defineConfig } from "@playwright/test";

// No name resolves but those of this machine.
const hosts = "MAP *.localhost 127.0.0.1, MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost";

// How long a test waits for a condition. Lower it to see a failure sooner.
const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 90_000);

export default defineConfig({
  testDir: "test",
  workers: 1,
  reporter: "list",
  forbidOnly: Boolean(process.env.CI),
  timeout: 300_000,
  expect: { timeout: PATIENCE_MS },
  use: {
    actionTimeout: PATIENCE_MS,
    ignoreHTTPSErrors: true,
    viewport: { width: 1280, height: 800 },
    contextOptions: { reducedMotion: "reduce" },
    launchOptions: {
      executablePath: execFileSync("sh", ["-c", 'command -v "${CHROMIUM:-chromium}"'], { encoding: "utf8" }).trim(),
      args: ["--disable-gpu", "--no-proxy-server", `--host-resolver-rules=${hosts}`],
    },
  },
});
