import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { Agent, type Dispatcher } from "undici";

import type { Call } from "./calls.js";
import { ConnectionFailed, QueueFull, SandfleetError, Unavailable } from "./errors.js";
import type { CallOptions, Refusal } from "./types.js";

export interface ClientOptions {
  /** Defaults to $SANDFLEET_URL, else the address of `sandfleet dev`. */
  url?: string;
  /** Defaults to $SANDFLEET_API_KEY. */
  apiKey?: string;
  /** How often a call is repeated while the fleet is out of reach, full or unavailable. The default is 4. */
  retries?: number;
  /** One of undici's, for a proxy or a private certificate authority. */
  dispatcher?: Dispatcher;
}

/** The start of a successful answer. Its body must be read or destroyed. */
export interface Opened {
  headers: Dispatcher.ResponseData["headers"];
  body: Readable;
}

// A job may take days, but a stream has a heartbeat every two seconds.
const STREAM_SILENCE_MS = 30_000;

/** A fleet's address, and how to call it. It does not use `fetch`, which gives up on an answer after five minutes. */
export class Endpoint {
  readonly retries: number;
  readonly #url: URL;
  readonly #headers: Record<string, string>;
  readonly #dispatcher: Dispatcher;

  constructor({ url, apiKey = process.env.SANDFLEET_API_KEY ?? "", retries = 4, dispatcher }: ClientOptions) {
    const address = url || process.env.SANDFLEET_URL || "http://127.0.0.1:8642";
    if (!URL.canParse(address) || !/^https?:$/.test(new URL(address).protocol)) {
      throw new TypeError("this client speaks HTTP; write the fleet's URL (SANDFLEET_URL) like http://127.0.0.1:8642");
    }
    const key = apiKey.trim();
    if (/[^ -~]/.test(key)) {
      throw new TypeError("the API key (SANDFLEET_API_KEY) holds a character that no header can carry");
    }
    this.retries = retries;
    this.#url = new URL(address);
    this.#headers = key ? { authorization: `Bearer ${key}` } : {};
    this.#dispatcher = dispatcher ?? new Agent();
  }

  /** Makes a call, and repeats it for as long as that is safe and may help. */
  async send<Answer>(call: Call<Answer>, options: CallOptions = {}): Promise<Answer> {
    for (let tries = 0; ; tries++) {
      try {
        return await this.decode<Answer>(await this.open(call, options));
      } catch (error) {
        await this.pause(call, error, tries, options);
      }
    }
  }

  /** Makes a call once. */
  async open(call: Call<unknown>, { signal, traceparent }: CallOptions = {}, events = false): Promise<Opened> {
    const upload = new Upload(call.content);
    const response = await this.#dispatcher
      .request({
        origin: this.#url.origin,
        path: this.#url.pathname.replace(/\/+$/, "") + call.target,
        method: call.method,
        headers: {
          ...this.#headers,
          "content-type": call.content === undefined ? "application/json" : "application/octet-stream",
          ...(events && { accept: "text/event-stream" }),
          ...(traceparent && { traceparent }),
        },
        body: upload.body ?? call.body,
        headersTimeout: 0,
        bodyTimeout: events ? STREAM_SILENCE_MS : 0,
        signal,
      })
      .catch((cause: unknown) => {
        throw upload.failure ?? this.#linkError(cause, signal);
      });
    response.body.on("error", () => {}); // Its reader gets the error.
    const body = Readable.from(this.#read(response.body, signal), { objectMode: false });
    body.once("close", () => response.body.destroy());
    if (response.statusCode >= 300) throw this.#refusal(response, await text(body));
    return { headers: response.headers, body };
  }

  async decode<Answer>({ headers, body }: Opened): Promise<Answer> {
    const json = await text(body);
    try {
      return (json === "" && !headers["content-type"] ? undefined : JSON.parse(json)) as Answer;
    } catch {
      throw new SandfleetError(this.#foreign("with no JSON"));
    }
  }

  /** Waits before another try, or throws the error if that is unsafe or useless. */
  async pause(call: Call<unknown>, error: unknown, tries: number, { signal }: CallOptions): Promise<void> {
    const untouched = error instanceof QueueFull || (error instanceof ConnectionFailed && error.unsent);
    const passing = error instanceof Unavailable || error instanceof ConnectionFailed;
    if (tries >= this.retries || call.content !== undefined || !(untouched || (passing && call.repeatable))) throw error;
    const seconds = Math.max(Math.min(error.retryAfter ?? 0, 30), 0.1 * 2 ** Math.min(tries, 6));
    await sleep(seconds * (1000 + 500 * Math.random()), undefined, { signal }).catch(() => signal?.throwIfAborted());
  }

  async *#read(body: Readable, signal?: AbortSignal): AsyncGenerator<Buffer> {
    try {
      yield* body;
    } catch (cause) {
      throw this.#linkError(cause, signal);
    }
  }

  #linkError(cause: unknown, signal?: AbortSignal): unknown {
    if (signal?.aborted) return signal.reason;
    const { code, syscall, message } = cause as NodeJS.ErrnoException;
    if (code === "UND_ERR_INVALID_ARG") return new TypeError(message, { cause });
    if (syscall === "connect" || syscall === "getaddrinfo" || code === "UND_ERR_CONNECT_TIMEOUT" || cause instanceof AggregateError) {
      const fix = "start one with `sandfleet dev`, or correct SANDFLEET_URL";
      const error = new ConnectionFailed(`no fleet answers at ${this.#url.origin} (${code}); ${fix}`, { cause });
      return Object.assign(error, { unsent: true });
    }
    return new ConnectionFailed(`the call to ${this.#url.origin} broke off: ${message}`, { cause });
  }

  #refusal({ statusCode, headers }: Dispatcher.ResponseData, body: string): SandfleetError {
    try {
      const { error } = JSON.parse(body) as { error: Refusal };
      if (error.code) return SandfleetError.from(error, Number(headers["retry-after"]) || undefined);
    } catch {
      // A proxy, or another server, has answered.
    }
    return new (statusCode >= 500 ? ConnectionFailed : SandfleetError)(this.#foreign(String(statusCode)));
  }

  #foreign(how: string): string {
    return `${this.#url.origin} answered ${how}, not as a Sandfleet fleet does; check the URL`;
  }
}

/** Keeps a failure to read the content apart from one of the connection. */
class Upload {
  readonly body?: string | Uint8Array | Readable;
  failure?: Error;

  constructor(content: Call<unknown>["content"]) {
    if (content === undefined || typeof content === "string" || content instanceof Uint8Array) {
      this.body = content;
      return;
    }
    // A file that cannot be opened says so before it is read.
    if (content instanceof Readable) content.on("error", () => {});
    this.body = Readable.from(this.#pieces(content), { objectMode: false });
  }

  async *#pieces(content: AsyncIterable<string | Uint8Array>): AsyncGenerator<string | Uint8Array> {
    let reading = true;
    try {
      for await (const piece of content) {
        reading = false;
        yield piece;
        reading = true;
      }
    } catch (error) {
      if (reading) this.failure = error as Error;
      throw error;
    }
  }
}
