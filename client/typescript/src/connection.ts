import { Duplex } from "node:stream";

import { call, LONGEST_WAIT_MS, slices } from "./calls.js";
import type { Endpoint } from "./endpoint.js";

const ROUTE = "/v1/sessions/{id}/connections/{connection}";
const KEEP_ALIVE_MS = LONGEST_WAIT_MS / 2;
const CLOSING_MS = 10_000;

type Done = (error?: Error | null) => void;

/** TCP to a server in a session. It counts what has passed, so a repeated call neither doubles nor drops a byte. */
export class Connection extends Duplex {
  readonly #fleet: Endpoint;
  readonly #parts;
  readonly #life = new AbortController();
  readonly #keepAlive;
  #offset = 0;
  #from?: string;

  constructor(fleet: Endpoint, session: string, id: string) {
    super();
    this.#fleet = fleet;
    this.#parts = { path: { id: session, connection: id }, repeatable: true };
    // The fleet ends a connection that gets no calls. If this one fails, so will the next read or write.
    this.#keepAlive = setInterval(() => void this.#post({}).catch(() => {}), KEEP_ALIVE_MS).unref();
  }

  override _read(): void {
    this.#receive().catch((error: Error) => this.destroy(error));
  }

  override _write(chunk: Buffer, _: BufferEncoding, done: Done): void {
    this.#send(chunk).then(() => done(), done);
  }

  override _final(done: Done): void {
    this.#post({ offset: this.#offset, close: true }).then(() => done(), done);
  }

  override _destroy(error: Error | null, done: Done): void {
    clearInterval(this.#keepAlive);
    this.#life.abort();
    const closed = () => done(error); // If the call fails, the connection expires.
    this.#fleet.send(call("delete", ROUTE, this.#parts), { signal: AbortSignal.timeout(CLOSING_MS) }).then(closed, closed);
  }

  async #receive(): Promise<void> {
    for (;;) {
      const query = { from: this.#from, wait_ms: LONGEST_WAIT_MS };
      const part = await this.#fleet.send(call("get", ROUTE, { ...this.#parts, query }), { signal: this.#life.signal });
      this.#from = part.next;
      if (part.base64) this.push(part.base64, "base64");
      if (part.closed) this.push(null);
      if (part.base64 || part.closed) return;
    }
  }

  async #send(chunk: Buffer): Promise<void> {
    for (const { base64, size } of slices(chunk)) {
      await this.#post({ base64, offset: this.#offset });
      this.#offset += size;
    }
  }

  async #post(body: { base64?: string; offset?: number; close?: boolean }): Promise<void> {
    return this.#fleet.send(call("post", ROUTE, { ...this.#parts, body }), { signal: this.#life.signal });
  }
}
