import type { Duplex, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";

import { call, pairs, unlessGone, type Call } from "./calls.js";
import { Command } from "./command.js";
import { Connection } from "./connection.js";
import type { Endpoint, Opened } from "./endpoint.js";
import { SandfleetError } from "./errors.js";
import { events } from "./streams.js";
import type * as api from "./types.js";
import { Watch } from "./watch.js";

/** A sandbox that keeps variables and files between cells. Paths are absolute, or start at the home folder. */
export class Session {
  readonly #fleet: Endpoint;
  /** The parts of a call that may be made twice, and of one that may not. */
  readonly #again;
  readonly #once;

  constructor(
    fleet: Endpoint,
    readonly id: string,
    /** How the fleet described the session when it made it. `attach` leaves it out. */
    readonly created?: api.SessionInfo,
  ) {
    this.#fleet = fleet;
    this.#again = { path: { id }, repeatable: true };
    this.#once = { path: { id }, repeatable: false };
  }

  /** Ends the session, unless it has ended already. */
  async close(options?: api.CallOptions): Promise<void> {
    return this.#fleet.send(call("delete", "/v1/sessions/{id}", this.#again), options).catch(unlessGone);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Runs one cell. Aborting interrupts it and keeps the variables. */
  async run(request: api.Request, options?: api.CallOptions): Promise<api.Result> {
    return this.#fleet.send(this.#cell(request), options);
  }

  /** Runs one cell, yielding its output as it happens and then its result. Leaving early interrupts it. */
  stream(request: api.Request, options?: api.CallOptions): AsyncGenerator<api.Event, void> {
    return events(this.#fleet, this.#cell(request), options);
  }

  #cell(body: api.Request): Call<api.Result> {
    const parts = body.idempotency_key ? this.#again : this.#once;
    return call("post", "/v1/sessions/{id}/executions", { ...parts, body });
  }

  async info(options?: api.CallOptions): Promise<api.SessionInfo> {
    return this.#fleet.send(call("get", "/v1/sessions/{id}", this.#again), options);
  }

  /** Sets new lifetimes, counting from now. */
  async extend(body: api.Lifetimes, options?: api.CallOptions): Promise<api.SessionInfo> {
    return this.#fleet.send(call("patch", "/v1/sessions/{id}", { ...this.#again, body }), options);
  }

  /** Stores the session and frees its sandbox, until it is next used. */
  async pause(body: api.PauseRequest = {}, options?: api.CallOptions): Promise<api.SessionInfo> {
    return this.#fleet.send(call("post", "/v1/sessions/{id}/pause", { ...this.#again, body }), options);
  }

  /** Gives a paused session a sandbox again, on any worker. */
  async resume(options?: api.CallOptions): Promise<api.SessionInfo> {
    return this.#fleet.send(call("post", "/v1/sessions/{id}/resume", this.#again), options);
  }

  /** Saves the files, and the memory where it can be kept. The session runs on. */
  async snapshot(body: api.SnapshotRequest = {}, options?: api.CallOptions): Promise<api.Snapshot> {
    return this.#fleet.send(call("post", "/v1/sessions/{id}/snapshots", { ...this.#once, body }), options);
  }

  /** Makes copies, all or none. Each lasts until its own `close`. */
  async fork(count = 1, options?: api.CallOptions): Promise<Session[]> {
    const fork = call("post", "/v1/sessions/{id}/fork", { ...this.#once, body: { count } });
    return (await this.#fleet.send(fork, options)).sessions.map((info) => new Session(this.#fleet, info.id, info));
  }

  /** Goes back to the snapshot with that id. */
  async rollback(snapshot: string, options?: api.CallOptions): Promise<api.SessionInfo> {
    return this.#fleet.send(call("post", "/v1/sessions/{id}/rollback", { ...this.#once, body: { snapshot } }), options);
  }

  /** Replaces the rules that narrow the session's network. Its open connections to hosts end. */
  async setEgress(body: api.Egress, options?: api.CallOptions): Promise<api.SessionInfo> {
    return this.#fleet.send(call("put", "/v1/sessions/{id}/egress", { ...this.#again, body }), options);
  }

  /** Takes a sample of what the session uses, and returns it after those of earlier calls. */
  async usage(options?: api.CallOptions): Promise<api.Sample[]> {
    return (await this.#fleet.send(call("get", "/v1/sessions/{id}/usage", this.#again), options)).samples;
  }

  /** Lists the session's interpreters. */
  async contexts(options?: api.CallOptions): Promise<api.Context[]> {
    return (await this.#fleet.send(call("get", "/v1/sessions/{id}/contexts", this.#again), options)).contexts;
  }

  /** Ends an interpreter and its variables, by default that of cells which name none. */
  async deleteContext(name = "", options?: api.CallOptions): Promise<void> {
    const parts = { path: { id: this.id, context: name || "-" }, repeatable: false };
    return this.#fleet.send(call("delete", "/v1/sessions/{id}/contexts/{context}", parts), options);
  }

  /** Streams content into a file, making its folders. The file is replaced only once all of it has arrived. */
  async upload(path: string, content: api.Content, options: api.UploadOptions = {}): Promise<api.FileInfo> {
    const { user, mode, metadata } = options;
    const query = { user, mode: mode?.toString(8).padStart(4, "0"), metadata: pairs(metadata) };
    const parts = { path: { id: this.id, path }, query, content, repeatable: false };
    return this.#fleet.send(call("put", "/v1/sessions/{id}/files/{path}", parts), options);
  }

  async download(path: string, options?: api.FileOptions): Promise<Buffer> {
    return buffer(await this.downloadStream(path, options));
  }

  async downloadStream(path: string, options?: api.FileOptions): Promise<Readable> {
    return (await this.#read(path, "file", options)).body;
  }

  /** Returns the entries of a folder, by default the home folder. */
  async list(path = "", options?: api.FileOptions): Promise<api.FileInfo[]> {
    return (await this.#fleet.decode<{ entries: api.FileInfo[] }>(await this.#read(path, "folder", options))).entries;
  }

  async #read(path: string, wanted: "file" | "folder", options: api.FileOptions = {}): Promise<Opened> {
    const parts = { path: { id: this.id, path }, query: { user: options.user }, repeatable: true };
    const opened = await this.#fleet.open(call("get", "/v1/sessions/{id}/files/{path}", parts), options);
    const found = String(opened.headers["sandfleet-file-type"]);
    if (found === wanted) return opened;
    opened.body.destroy();
    const message = `${JSON.stringify(path)} is a ${found}, not a ${wanted}; download files and list folders`;
    throw SandfleetError.from({ code: "invalid_request", message, field: "path" });
  }

  /** Deletes a file, or a folder with all that it holds. */
  async remove(path: string, options: api.FileOptions = {}): Promise<void> {
    const parts = { path: { id: this.id, path }, query: { user: options.user }, repeatable: false };
    return this.#fleet.send(call("delete", "/v1/sessions/{id}/files/{path}", parts), options);
  }

  /** Starts a process, and returns at once. It has no timeout. */
  async start(body: api.CommandRequest, options?: api.CallOptions): Promise<Command> {
    const { pid } = await this.#fleet.send(call("post", "/v1/sessions/{id}/commands", { ...this.#once, body }), options);
    return this.attachCommand(pid);
  }

  /** Lists those that run or ended lately, oldest first. */
  async commands(options?: api.CallOptions): Promise<api.CommandInfo[]> {
    return (await this.#fleet.send(call("get", "/v1/sessions/{id}/commands", this.#again), options)).commands;
  }

  /** Returns an existing command, without asking the fleet about it. */
  attachCommand(pid: number): Command {
    return new Command(this.#fleet, this.id, pid);
  }

  /** Starts to note the changes in a folder. */
  async watch(body: api.WatchRequest, options?: api.CallOptions): Promise<Watch> {
    const { id } = await this.#fleet.send(call("post", "/v1/sessions/{id}/watches", { ...this.#once, body }), options);
    return this.attachWatch(id);
  }

  /** Returns an existing watch, without asking the fleet about it. */
  attachWatch(id: string): Watch {
    return new Watch(this.#fleet, this.id, id);
  }

  /** Returns the address of an HTTP server that listens on the session's loopback. */
  async port(port: number, options?: api.CallOptions): Promise<api.Port> {
    return this.#fleet.send(call("post", "/v1/sessions/{id}/ports", { ...this.#again, body: { port } }), options);
  }

  /** Opens a TCP connection to a server on the session's loopback. It ends if the session pauses or moves. */
  async connect(port: number, options?: api.CallOptions): Promise<Duplex> {
    // A connection that is opened twice expires.
    const connect = call("post", "/v1/sessions/{id}/connections", { ...this.#again, body: { port } });
    return new Connection(this.#fleet, this.id, (await this.#fleet.send(connect, options)).id);
  }
}
