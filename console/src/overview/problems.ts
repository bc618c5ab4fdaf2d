import { to } from "../address";
import type { Activity, Fleet } from "../api/types";
import { duration, plural } from "../format";

export interface Problem {
  tone: "bad" | "warn" | "info";
  text: string;
  /** Where to see the executions that it concerns. */
  link?: string;
}

const LONG_WAIT_MS = 30_000;

/** What is wrong with a fleet, the worst first. */
export function problemsOf({ workers, tiers }: Fleet, activity?: Activity): Problem[] {
  const found: Problem[] = [];
  const add = (tone: Problem["tone"], text: string, status?: string): void =>
    void found.push({ tone, text, link: status && to("executions", { status }) });
  const open = workers.filter((worker) => !worker.cordoned && !worker.draining);

  if (workers.length === 0) add("bad", "No worker is connected, so jobs wait. Start one with “sandfleet worker”.");
  else if (open.length === 0) add("bad", "Every worker is cordoned or draining, so new jobs wait and no session can start.");
  for (const { name, pools, catalogue = [] } of workers) {
    const broken = [...pools, ...catalogue].flatMap(({ tier, problem }) =>
      problem ? [`The ${tier} tier of ${name} has a pool that takes no jobs: ${problem}`] : [],
    );
    for (const text of new Set(broken)) add("bad", text);
  }
  for (const { tier, backlog, oldest_job_ms } of tiers.filter(({ backlog }) => backlog > 0)) {
    const waiting = `The ${tier} tier has ${plural(backlog, "job")} waiting`;
    if (!open.some(({ pools }) => pools.some((pool) => pool.tier === tier)))
      add("bad", `${waiting}, and no worker that takes any.`, "queued");
    else if (oldest_job_ms > LONG_WAIT_MS) add("warn", `${waiting}, and its oldest was accepted ${duration(oldest_job_ms)} ago.`, "queued");
  }
  for (const [status, cause] of [
    ["lost", "to a failure of the platform"],
    ["expired", "before a worker was free"],
  ] as const) {
    const total = activity?.points.reduce((sum, { ended }) => sum + (ended[status] ?? 0), 0);
    if (total) add("warn", `In this period, ${plural(total, "execution")} ended as ${status}, ${cause}.`, status);
  }
  const versions = new Set(workers.map(({ version }) => version));
  if (versions.size > 1) add("info", `Workers run different releases: ${[...versions].join(", ")}.`);
  const order = ["bad", "warn", "info"];
  return found.sort((a, b) => order.indexOf(a.tone) - order.indexOf(b.tone));
}
