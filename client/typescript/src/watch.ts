import { call, LONGEST_WAIT_MS, unlessGone } from "./calls.js";
import type { Endpoint } from "./endpoint.js";
import type * as api from "./types.js";

/** Notes the changes in a session's folder, until `close`. */
export class Watch {
  readonly #fleet: Endpoint;
  readonly #path;

  constructor(
    fleet: Endpoint,
    session: string,
    readonly id: string,
  ) {
    this.#fleet = fleet;
    this.#path = { id: session, watch: id };
  }

  /** Returns one part of the changes. `from: "unread"` goes on from the latest answer to anyone. */
  async read(options: api.ReadOptions = {}): Promise<api.Changes> {
    const { from, wait_ms } = options;
    const parts = { path: this.#path, query: { from, wait_ms }, repeatable: from !== "unread" };
    return this.#fleet.send(call("get", "/v1/sessions/{id}/watches/{watch}", parts), options);
  }

  /** Yields the changes as they come, without end. */
  async *follow(options: api.FollowOptions = {}): AsyncGenerator<api.Changes, void> {
    for (let { from } = options; ; ) {
      const part = await this.read({ ...options, from, wait_ms: LONGEST_WAIT_MS });
      if (part.changes.length || part.missed) yield part;
      from = part.next;
    }
  }

  /** Ends the watch, unless it has ended already. */
  async close(options?: api.CallOptions): Promise<void> {
    const parts = { path: this.#path, repeatable: true };
    return this.#fleet.send(call("delete", "/v1/sessions/{id}/watches/{watch}", parts), options).catch(unlessGone);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
