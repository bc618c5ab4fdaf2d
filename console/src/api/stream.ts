import { createParser } from "eventsource-parser";

import { ApiError } from "./client";
import type { StreamEvent } from "./types";

export const streamed = { headers: { Accept: "text/event-stream" }, parseAs: "stream" } as const;

/** Hands on a call's events as they come, and returns the result that ends them. */
export async function follow<Answer>(call: Promise<{ response: Response }>, onEvent: (event: StreamEvent) => void): Promise<Answer> {
  const reader = (await call).response.body!.pipeThrough(new TextDecoderStream()).getReader();
  const ready: string[] = [];
  const parser = createParser({ onEvent: ({ data }) => ready.push(data) });
  for (;;) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined) throw new ApiError("unreachable", "The connection to the fleet broke before the result came.");
    parser.feed(value);
    for (const data of ready.splice(0)) {
      const event = JSON.parse(data) as StreamEvent;
      if (event.error) throw new ApiError(event.error.code, event.error.message);
      if (event.result) return event.result as Answer;
      onEvent(event);
    }
  }
}
