import { useMutation } from "@tanstack/preact-query";
import { useEffect, useRef } from "preact/hooks";

import { useAction } from "../api/action";
import { api, body, byId } from "../api/client";
import { follow, streamed } from "../api/stream";
import type { Job, Result } from "../api/types";
import type { Piece } from "../output/pieces";
import { useLivePieces } from "../output/useLivePieces";

export interface Run {
  state: "idle" | "pending" | "error" | "success";
  pieces: Piece[];
  result?: Result;
  error: Error | null;
  start: (job: Job) => void;
  stop: () => void;
  stopping: boolean;
}

/** Runs one job at a time. One that is left behind goes on, and is among the executions. */
export function useRun(): Run {
  const { pieces, begin } = useLivePieces();
  const reading = useRef(new AbortController());
  useEffect(() => () => reading.current.abort(), []);
  const run = useMutation({
    mutationFn: (job: Job) =>
      follow<Result>(api.POST("/v1/executions", { body: job, signal: reading.current.signal, ...streamed }), begin()),
    gcTime: 0,
  });
  // A job that has printed nothing has not told its id, but its key leads to it.
  const stop = useAction(async (job: Job) => {
    const { id } = (await body(api.POST("/v1/executions", { params: { query: { wait: false } }, body: job }))) as Result;
    await api.DELETE("/v1/executions/{id}", byId(id));
  });
  return {
    state: run.status,
    pieces,
    result: run.data,
    error: run.error,
    start: (job) => run.mutate({ ...job, idempotency_key: `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}` }),
    stop: () => run.variables && stop.mutate(run.variables),
    stopping: stop.isPending,
  };
}
