import { call, LONGEST_WAIT_MS, slices } from "./calls.js";
import type { Endpoint } from "./endpoint.js";
import type * as api from "./types.js";

/** A process in a session. It outlives this client, and any other can take it up by its `pid`. */
export class Command {
  readonly #fleet: Endpoint;
  readonly #path;

  constructor(
    fleet: Endpoint,
    session: string,
    readonly pid: number,
  ) {
    this.#fleet = fleet;
    this.#path = { id: session, pid };
  }

  /** Returns one part of the output. */
  async read(options: api.ReadOptions = {}): Promise<api.CommandOutput> {
    const parts = { path: this.#path, query: { from: options.from, wait_ms: options.wait_ms }, repeatable: true };
    return this.#fleet.send(call("get", "/v1/sessions/{id}/commands/{pid}/output", parts), options);
  }

  /** Yields the parts as they come, until the one with `exit`. Leaving early lets the command go on. */
  async *follow(options: api.FollowOptions = {}): AsyncGenerator<api.CommandOutput, void> {
    for (let { from } = options; ; ) {
      const part = await this.read({ ...options, from, wait_ms: LONGEST_WAIT_MS });
      if (part.events.length || part.missed || part.exit) yield part;
      if (part.exit) return;
      from = part.next;
    }
  }

  /** Returns how the command ended. Its latest output stays for `follow` to replay. */
  async wait(options?: api.CallOptions): Promise<api.Exit> {
    let exit: api.Exit | undefined;
    for await (const part of this.follow(options)) exit = part.exit;
    return exit!;
  }

  /** Writes to a command that has a `terminal` or `open_stdin`. `close` then ends its input. */
  async input(data: string | Uint8Array, options: api.CallOptions & { close?: boolean } = {}): Promise<void> {
    for (const { base64, last } of slices(data)) {
      const parts = { path: this.#path, body: { base64, close: last && options.close }, repeatable: false };
      await this.#fleet.send(call("post", "/v1/sessions/{id}/commands/{pid}/input", parts), options);
    }
  }

  /** Sends a signal, such as "SIGTERM", to the command's process group. */
  async signal(name: string, options?: api.CallOptions): Promise<void> {
    const parts = { path: this.#path, body: { signal: name }, repeatable: false };
    return this.#fleet.send(call("post", "/v1/sessions/{id}/commands/{pid}/signal", parts), options);
  }

  /** Changes the size of the command's terminal. */
  async resize(size: api.TerminalSize, options?: api.CallOptions): Promise<void> {
    const parts = { path: this.#path, body: size, repeatable: true };
    return this.#fleet.send(call("post", "/v1/sessions/{id}/commands/{pid}/resize", parts), options);
  }
}
