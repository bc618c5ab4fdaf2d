import type { Status } from "../api/types";
import type { Tone } from "../ui/Values";

/** The ways in which an execution ends, grouped by whose doing they are. */
export const verdicts: { name: string; tone: Tone; statuses: Status[]; failure?: true }[] = [
  { name: "ok", tone: "good", statuses: ["ok"] },
  { name: "failed", tone: "bad", statuses: ["error", "compile_error", "wrong_answer"], failure: true },
  { name: "over a limit", tone: "warn", statuses: ["timeout", "cpu_limit", "memory_limit"], failure: true },
  { name: "fault", tone: "fault", statuses: ["lost", "expired", "checker_error"], failure: true },
  { name: "canceled", tone: "plain", statuses: ["canceled"] },
];
