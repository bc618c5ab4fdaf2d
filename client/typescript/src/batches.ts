import { randomUUID } from "node:crypto";

import { call, type Call } from "./calls.js";
import type { Endpoint } from "./endpoint.js";
import { ConnectionFailed, QueueFull, SandfleetError, Unavailable } from "./errors.js";
import type { components } from "./openapi.js";
import { parse } from "./streams.js";
import type { Batch, CallOptions, Result } from "./types.js";

/** A job's result, or the reason why it has none. */
export type BatchAnswer = Result | SandfleetError;

type Results = components["schemas"]["BatchResults"];
type Entry = Results["results"][number];

/** Yields the answer for each job once, over all tries. A later try holds only the jobs that lack one. */
export async function* answers(fleet: Endpoint, batch: Batch, wait: boolean, options: CallOptions = {}): AsyncGenerator<[number, BatchAnswer], void> {
  const jobs: unknown = batch.executions;
  if (!Array.isArray(jobs) || jobs.some((job) => typeof job !== "object" || !job)) {
    throw new TypeError('a batch is an object, such as { executions: [{ code: "print(1)" }] }');
  }
  const { idempotency_key: given, ...rest } = batch;
  const key = given || (fleet.retries ? randomUUID() : undefined);
  const left = new Map(batch.executions.map((job, i) => [i, { ...job, idempotency_key: job.idempotency_key || (key && `${key}/${i}`) }]));
  for (let tries = 0; left.size; tries++) {
    const sent = [...left.keys()];
    const request = call("post", "/v1/batches", { body: { ...rest, executions: [...left.values()] }, query: { wait }, repeatable: Boolean(key) });
    // The errors of this try that another may mend.
    const passing = new Map<number, SandfleetError>();
    try {
      for await (const [place, entry] of entries(fleet, request, wait, options)) {
        const index = sent[place]!;
        const answer = "error" in entry ? failure(index, entry) : entry;
        if (answer instanceof QueueFull || answer instanceof Unavailable) passing.set(index, answer);
        else if (left.delete(index)) yield [index, answer];
      }
      if (passing.size < left.size) throw new ConnectionFailed("the stream ended before the last result");
      for (const error of passing.values()) throw error;
    } catch (error) {
      try {
        if (left.size) await fleet.pause(request, error, tries, options);
      } catch (last) {
        if (!(last instanceof SandfleetError) || (left.size === batch.executions.length && !passing.size)) throw last;
        for (const index of left.keys()) yield [index, passing.get(index) ?? last];
        return;
      }
    }
  }
}

export async function inOrder(all: AsyncIterable<[number, BatchAnswer]>): Promise<BatchAnswer[]> {
  const ordered: BatchAnswer[] = [];
  for await (const [index, answer] of all) ordered[index] = answer;
  return ordered;
}

async function* entries(fleet: Endpoint, request: Call<Results>, wait: boolean, options: CallOptions): AsyncGenerator<[number, Entry]> {
  const opened = await fleet.open(request, options, wait);
  if (!wait) return yield* (await fleet.decode<Results>(opened)).results.entries();
  for await (const { index, id, error, result } of parse<Result>(opened.body)) {
    if (index !== undefined) yield [index, error ? { id, error } : result!];
    else if (error) throw SandfleetError.from(error);
  }
}

function failure(index: number, { id, error }: components["schemas"]["BatchError"]): SandfleetError {
  const renumber = (text: string) => text.replace(/^executions\[\d+\]/, `executions[${index}]`);
  const retryAfter = error.code === "queue_full" || error.code === "unavailable" ? 1 : undefined;
  const refusal = { ...error, message: renumber(error.message), field: error.field && renumber(error.field) };
  return Object.assign(SandfleetError.from(refusal, retryAfter), { id });
}
