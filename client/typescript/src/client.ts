import { randomUUID } from "node:crypto";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";

import { answers, inOrder, type BatchAnswer } from "./batches.js";
import { call, pairs, type Call } from "./calls.js";
import { Endpoint, type ClientOptions } from "./endpoint.js";
import { Session } from "./session.js";
import { events } from "./streams.js";
import type * as api from "./types.js";

/** A fleet. No retry runs a program, forks, snapshots or builds twice. Idle connections do not keep a process alive. */
export class Client {
  readonly #fleet: Endpoint;

  constructor(options: ClientOptions = {}) {
    this.#fleet = new Endpoint(options);
  }

  /** Runs a job, which goes on if the call is given up. */
  async run(request: api.Request, options?: api.CallOptions): Promise<api.Result> {
    return this.#fleet.send(job(this.#fleet.retries ? keyed(request) : request, true), options);
  }

  /** Queues a job. The result holds the id to `wait` for. */
  async submit(request: api.Request, options?: api.CallOptions): Promise<api.Result> {
    return this.#fleet.send(job(this.#fleet.retries ? keyed(request) : request, false), options);
  }

  /** Runs a job, yielding its output as it happens and then its result. Leaving early or aborting cancels it. */
  async *stream(request: api.Request, options: api.CallOptions = {}): AsyncGenerator<api.Event, void> {
    options.signal?.throwIfAborted();
    const body = keyed(request);
    let id: string | undefined;
    let abandoned = true;
    try {
      for await (const event of events(this.#fleet, job(body, true), options)) {
        [id, abandoned] = [event.id, !event.result];
        yield event;
      }
    } catch (error) {
      abandoned &&= Boolean(options.signal?.aborted);
      throw error;
    } finally {
      if (abandoned) {
        // The key of a job that was silent leads to its id.
        const cancel = async () => this.cancel(id ?? (await this.submit(body)).id);
        await cancel().catch(() => {});
      }
    }
  }

  /** Runs many jobs in one call, and returns their results in order. An invalid job throws, and none runs. Any other refusal takes the place of its job's result. */
  async runBatch(batch: api.Batch, options?: api.CallOptions): Promise<BatchAnswer[]> {
    return inOrder(answers(this.#fleet, batch, true, options));
  }

  /** Queues many jobs in one call. Each result holds the id to `wait` for. */
  async submitBatch(batch: api.Batch, options?: api.CallOptions): Promise<BatchAnswer[]> {
    return inOrder(answers(this.#fleet, batch, false, options));
  }

  /** Yields the index and the answer of each job as it ends. After leaving early or aborting, only queued jobs go on. */
  streamBatch(batch: api.Batch, options?: api.CallOptions): AsyncGenerator<[number, BatchAnswer], void> {
    return answers(this.#fleet, batch, true, options);
  }

  /** Returns an execution's result, or its status if it has not ended. */
  async result(id: string, options?: api.CallOptions): Promise<api.Result> {
    return this.#fleet.send(call("get", "/v1/executions/{id}", { path: { id }, repeatable: true }), options);
  }

  /** Returns an execution's result once it has ended. */
  async wait(id: string, options?: api.CallOptions): Promise<api.Result> {
    const parts = { path: { id }, query: { wait: true }, repeatable: true };
    return this.#fleet.send(call("get", "/v1/executions/{id}", parts), options);
  }

  /** Ends a job or a cell, and returns its result. */
  async cancel(id: string, options?: api.CallOptions): Promise<api.Result> {
    return this.#fleet.send(call("delete", "/v1/executions/{id}", { path: { id }, repeatable: true }), options);
  }

  /** Returns a page of jobs and cells, newest first: the tenant's own, or for an operator everyone's. */
  async executions(options: api.ExecutionFilter = {}): Promise<api.ExecutionPage> {
    const { status = [], labels, session, limit, cursor } = options;
    const query = { ...period(options), status: [status].flat(), label: pairs(labels), session, limit, cursor };
    return this.#fleet.send(call("get", "/v1/executions", { query, repeatable: true }), options);
  }

  /** Describes a job or a cell, and what it ran. `result` has its output. */
  async execution(id: string, options?: api.CallOptions): Promise<api.ExecutionDetails> {
    return this.#fleet.send(call("get", "/v1/executions/{id}/details", { path: { id }, repeatable: true }), options);
  }

  /** Starts a sandbox that keeps variables and files. It lasts until its `close` or one of its lifetimes. */
  async session(body: api.SessionRequest = {}, options?: api.CallOptions): Promise<Session> {
    const repeatable = Boolean(body.idempotency_key);
    const created = await this.#fleet.send(call("post", "/v1/sessions", { body, repeatable }), options);
    return new Session(this.#fleet, created.id, created);
  }

  /** Returns an existing session, without asking the fleet about it. */
  attach(id: string): Session {
    return new Session(this.#fleet, id);
  }

  /** Lists the tenant's sessions, running and paused, or those that have all of the `labels`. */
  async sessions(options: api.TenantOptions & { labels?: Record<string, string> } = {}): Promise<api.SessionInfo[]> {
    const query = { label: pairs(options.labels), tenant: options.tenant };
    return (await this.#fleet.send(call("get", "/v1/sessions", { query, repeatable: true }), options)).sessions;
  }

  /** Lists the tenant's snapshots, oldest first. */
  async snapshots(options?: api.TenantOptions): Promise<api.Snapshot[]> {
    return (await this.#fleet.send(call("get", "/v1/snapshots", { query: whose(options), repeatable: true }), options)).snapshots;
  }

  async snapshot(id: string, options?: api.CallOptions): Promise<api.Snapshot> {
    return this.#fleet.send(call("get", "/v1/snapshots/{id}", { path: { id }, repeatable: true }), options);
  }

  /** Deletes a snapshot. Sessions that started from it go on. */
  async deleteSnapshot(id: string, options?: api.CallOptions): Promise<void> {
    return this.#fleet.send(call("delete", "/v1/snapshots/{id}", { path: { id }, repeatable: false }), options);
  }

  /** Builds, imports or names an image. `log` gets the output as it comes, and a step that fails throws BuildFailed. */
  async createImage(
    body: api.ImageRequest,
    options: api.CallOptions & { log?: (text: string) => unknown } = {},
  ): Promise<api.Image> {
    let image: api.Image | undefined;
    for await (const event of events(this.#fleet, call("post", "/v1/images", { body, repeatable: false }), options)) {
      if (event.text) options.log?.(event.text);
      image = event.result;
    }
    return image!;
  }

  /** Lists the images that the tenant may run, by name. */
  async images(options?: api.TenantOptions): Promise<api.Image[]> {
    return (await this.#fleet.send(call("get", "/v1/images", { query: whose(options), repeatable: true }), options)).images;
  }

  async image(name: string, options?: api.TenantOptions): Promise<api.Image> {
    return this.#fleet.send(call("get", "/v1/images/{name}", { path: { name }, query: whose(options), repeatable: true }), options);
  }

  /** Deletes a name. Accepted jobs, sessions and snapshots keep their image. */
  async deleteImage(name: string, options?: api.TenantOptions): Promise<void> {
    return this.#fleet.send(call("delete", "/v1/images/{name}", { path: { name }, query: whose(options), repeatable: false }), options);
  }

  /** Returns a stream of the image's OCI archive. */
  async exportImage(name: string, options?: api.TenantOptions): Promise<Readable> {
    const archive = call("get", "/v1/images/{name}/archive", { path: { name }, query: whose(options), repeatable: true });
    return (await this.#fleet.open(archive, options)).body;
  }

  /** Returns the log of the latest build of an image's name, which may have failed. */
  async buildLog(name: string, options?: api.TenantOptions): Promise<api.BuildLog> {
    return this.#fleet.send(call("get", "/v1/build-logs/{name}", { path: { name }, query: whose(options), repeatable: true }), options);
  }

  /** Describes an uploaded layer, or throws NotFound. */
  async layer(digest: string, options: api.CallOptions & { tier?: api.Tier } = {}): Promise<api.Layer> {
    const parts = { path: { digest }, query: { tier: options.tier }, repeatable: true };
    return this.#fleet.send(call("get", "/v1/layers/{digest}", parts), options);
  }

  /** Streams an uncompressed tar, for a `config_base64` or a `context` to use within an hour. */
  async putLayer(tar: api.Content, options: api.CallOptions & { digest?: string; tier?: api.Tier } = {}): Promise<api.Layer> {
    const { digest, tier } = options;
    const parts = { query: { tier }, content: tar, repeatable: false };
    const put = digest ? call("put", "/v1/layers/{digest}", { ...parts, path: { digest } }) : call("post", "/v1/layers", parts);
    return this.#fleet.send(put, options);
  }

  /** Describes the fleet's workers and queues. */
  async fleet(options?: api.CallOptions): Promise<api.Fleet> {
    return this.#fleet.send(call("get", "/v1/fleet", { repeatable: true }), options);
  }

  /** Returns the fleet's recent throughput, latency and backlog. */
  async activity(options: api.CallOptions & { window_ms?: number } = {}): Promise<api.Activity> {
    return this.#fleet.send(call("get", "/v1/fleet/activity", { query: { window_ms: options.window_ms }, repeatable: true }), options);
  }

  /** Says whose key this is, and what the policy allows. */
  async caller(options?: api.CallOptions): Promise<api.Caller> {
    return this.#fleet.send(call("get", "/v1/caller", { repeatable: true }), options);
  }

  /** Says what tenants used over whole days of UTC, by default the last 30, and what they hold now. */
  async usage(options: api.PeriodOptions = {}): Promise<api.UsageReport> {
    return this.#fleet.send(call("get", "/v1/usage", { query: period(options), repeatable: true }), options);
  }

  /** Has a worker take no new job or session. Like `uncordon` and `drain`, it is for operators. */
  async cordon(worker: string, options?: api.CallOptions): Promise<api.WorkerStatus> {
    return this.#fleet.send(call("post", "/v1/workers/{name}/cordon", { path: { name: worker }, repeatable: true }), options);
  }

  /** Has a worker take work again. */
  async uncordon(worker: string, options?: api.CallOptions): Promise<api.WorkerStatus> {
    return this.#fleet.send(call("post", "/v1/workers/{name}/uncordon", { path: { name: worker }, repeatable: true }), options);
  }

  /** Cordons a worker and has its sessions move. `fleet` shows it as draining until it is empty. */
  async drain(worker: string, options?: api.CallOptions): Promise<api.WorkerStatus> {
    return this.#fleet.send(call("post", "/v1/workers/{name}/drain", { path: { name: worker }, repeatable: true }), options);
  }

  /** Throws unless the dispatcher is alive. It asks once. */
  async health(options?: api.CallOptions): Promise<void> {
    await text((await this.#fleet.open(call("get", "/healthz", { repeatable: true }), options)).body);
  }

  /** Throws unless the fleet can take a job. It asks once. */
  async ready(options?: api.CallOptions): Promise<void> {
    await text((await this.#fleet.open(call("get", "/readyz", { repeatable: true }), options)).body);
  }
}

function whose(options?: api.TenantOptions): { tenant?: string } {
  return { tenant: options?.tenant };
}

function period({ tenant, since, until }: api.PeriodOptions): { tenant?: string; since?: string; until?: string } {
  const written = (time?: Date | string) => (time instanceof Date ? time.toISOString() : time);
  return { tenant, since: written(since), until: written(until) };
}

function keyed(request: api.Request): api.Request {
  if (typeof request !== "object") throw new TypeError('a request is an object, such as { code: "print(1)" }');
  return { ...request, idempotency_key: request.idempotency_key || randomUUID() };
}

function job(body: api.Request, wait: boolean): Call<api.Result> {
  return call("post", "/v1/executions", { body, query: { wait }, repeatable: Boolean(body.idempotency_key) });
}
