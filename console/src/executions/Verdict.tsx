import type { VNode } from "preact";

import type { Outcome, Result, Status } from "../api/types";
import { Transcript } from "../output/Transcript";
import { Notice } from "../ui/States";

const meanings: Partial<Record<Status, string>> = {
  timeout: "It ran out of time. A request can raise limits.timeout_ms.",
  cpu_limit: "It used up its processor time. A request can raise limits.cpu_ms.",
  memory_limit: "It ran out of memory. A request can raise limits.memory_mb.",
  compile_error: "It did not compile.",
  wrong_answer: "It ran, and its output is not the right one.",
  checker_error: "The checker gave no verdict, which is not the program's doing.",
  canceled: "A caller ended it.",
  expired: "No worker started it in time.",
  lost: "The platform failed, which is not the program's doing.",
};

export function meaningOf({ status, signal, exit_code }: Pick<Outcome, "status" | "signal" | "exit_code">): string | undefined {
  if (status !== "error") return meanings[status];
  return signal ? `It was ended by ${signal}.` : exit_code === undefined ? "It failed." : `It exited with ${exit_code}.`;
}

/** Says in words why a result is not ok, and what it lacks. */
export function Verdict({ result }: { result: Result }): VNode {
  const meaning = meaningOf(result);
  return (
    <>
      {meaning && (
        <Notice tone={result.status === "canceled" ? "info" : "warn"}>
          <b>{meaning}</b> {result.reason ?? result.exception?.name.slice(0, 200)}
        </Notice>
      )}
      {result.omitted && <Notice tone="info">The result leaves out: {result.omitted.slice(0, 20).join(", ")}</Notice>}
    </>
  );
}

/** What the compiler said, if anything. */
export function Compilation({ result: { compile } }: { result: Result }): VNode | null {
  return compile?.stdout || compile?.stderr ? <Transcript outcome={compile} /> : null;
}
