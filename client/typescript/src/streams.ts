import { createParser } from "eventsource-parser";

import type { Call } from "./calls.js";
import type { Endpoint } from "./endpoint.js";
import { ConnectionFailed, SandfleetError } from "./errors.js";
import type { CallOptions, Event } from "./types.js";

/** The events of a call, of which the last has its answer as `result`. */
export type EventOf<Answer> = Omit<Event, "result"> & { result?: Answer };

/** Yields a call's events up to its result, over all of its tries. Leaving early hangs up. */
export async function* events<Answer>(
  endpoint: Endpoint,
  call: Call<Answer>,
  options: CallOptions = {},
): AsyncGenerator<EventOf<Answer>, void> {
  for (let tries = 0, begun = false; ; tries++) {
    // A second stream would repeat or skip output with no sign of it, so only its result counts.
    const muted = begun;
    try {
      for await (const event of parse<Answer>((await endpoint.open(call, options, true)).body)) {
        if (event.error) throw SandfleetError.from(event.error);
        begun = true;
        if (event.result || !muted) yield event;
        if (event.result) return;
      }
      throw new ConnectionFailed("the stream ended before the result");
    } catch (error) {
      if (begun && !call.repeatable) throw error;
      await endpoint.pause(call, error, tries, options);
    }
  }
}

/** Yields the events in one answer. */
export async function* parse<Answer>(body: AsyncIterable<Buffer>): AsyncGenerator<EventOf<Answer>> {
  const ready: string[] = [];
  const parser = createParser({ onEvent: ({ data }) => ready.push(data) });
  const decoder = new TextDecoder();
  for await (const chunk of body) {
    parser.feed(decoder.decode(chunk, { stream: true }));
    for (const data of ready.splice(0)) yield JSON.parse(data) as EventOf<Answer>;
  }
}
