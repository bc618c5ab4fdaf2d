import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { expect } from "@playwright/test";

import type { Job, Result, Session } from "../src/api/types";

export const ROOT = join(import.meta.dirname, "../..");
export const WORKER = "worker-1";

/** Two tenants, and an operator. */
export type Who = "acme" | "globex" | "ops";

export const keyOf = (who: Who): string => `the-secret-key-of-${who}`;

const digest = (who: Who): string => `api_key_sha256 = ["${createHash("sha256").update(keyOf(who)).digest("hex")}"]`;

export const OPERATOR = `
operator "ops" {
  ${digest("ops")}
}`;

export const POLICY = `${OPERATOR}
tenant "acme" {
  ${digest("acme")}
  allow_root   = true
  allow_builds = true
}
tenant "globex" {
  ${digest("globex")}
  max_sessions = 2
  max_running  = 4
}
`;

/** A `sandfleet dev` of the tests' own. */
export class Fleet {
  private constructor(
    /** The address that it printed. */
    readonly console: string,
    readonly folder: string,
    readonly stop: () => Promise<void>,
  ) {}

  static async start(policy?: string): Promise<Fleet> {
    const folder = mkdtempSync(join(tmpdir(), "sandfleet-console-"));
    const args =
      `dev --listen 127.0.0.1:0 --nats-listen= --data-dir data --image host --name ${WORKER} --slots 4 --log-level warn --drain-timeout 1s`.split(
        " ",
      );
    if (policy) writeFileSync(join(folder, "policy.hcl"), policy);
    const binary = process.env.SANDFLEET_BIN ?? join(ROOT, "bin/sandfleet");
    const child = spawn(binary, policy ? [...args, "--config", "policy.hcl"] : args, { cwd: folder, stdio: ["ignore", "pipe", "inherit"] });
    const exited = once(child, "exit");
    const stop = async (): Promise<void> => {
      child.kill();
      await exited;
      rmSync(folder, { recursive: true, force: true });
    };
    try {
      for await (const line of createInterface(child.stdout)) {
        const address = /^Console: +(\S+)$/.exec(line)?.[1];
        if (!address) continue;
        await expect.poll(async () => (await fetch(new URL("/readyz", address))).status).toBe(200);
        return new Fleet(address, folder, stop);
      }
      throw new Error("the fleet did not start");
    } catch (error) {
      await stop();
      throw error;
    }
  }

  get url(): string {
    return new URL(this.console).origin;
  }

  async call<Answer>(who: Who, method: string, route: string, body?: object): Promise<Answer> {
    const response = await fetch(`${this.url}/v1/${route}`, {
      method,
      headers: { Authorization: `Bearer ${keyOf(who)}` },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    expect(response.ok, text.slice(0, 500)).toBe(true);
    return (text && JSON.parse(text)) as Answer;
  }

  run(who: Who, job: Job, wait = true): Promise<Result> {
    return this.call(who, "POST", `executions?wait=${wait}`, job);
  }

  /** Makes a session, and runs a Bash script in it. */
  async session(who: Who, request: object = {}, code?: string): Promise<string> {
    const { id } = await this.call<Session>(who, "POST", "sessions", request);
    if (code) expect(await this.call(who, "POST", `sessions/${id}/executions`, { language: "bash", code })).toMatchObject({ status: "ok" });
    return id;
  }
}
