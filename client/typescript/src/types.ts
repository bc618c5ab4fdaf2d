import type { components } from "./openapi.js";

type Schemas = components["schemas"];

/** A job or a cell. It has `code`, or a `command` in its place. */
export type Request = Schemas["Request"] & ({ code: string } | { command: string[] });
/** Many jobs for one call. */
export type Batch = Omit<Schemas["Batch"], "executions"> & { executions: readonly Request[] };
export type Case = Schemas["Case"];
export type Checker = Schemas["Checker"];
export type InputFile = Schemas["InputFile"];
export type Limits = Schemas["Limits"];
export type Result = Schemas["Result"];
export type Outcome = Schemas["Outcome"];
export type Event = Schemas["Event"];
export type SessionRequest = Schemas["SessionRequest"];
export type Lifetimes = Schemas["Lifetimes"];
export type Egress = Schemas["Egress"];
export type PortSettings = Schemas["PortSettings"];
export type Snapshot = Schemas["Snapshot"];
export type SnapshotRequest = Schemas["SnapshotRequest"];
export type PauseRequest = Schemas["PauseRequest"];
export type FileInfo = Schemas["FileInfo"];
export type Sample = Schemas["Sample"];
export type Context = Schemas["Context"];
export type Port = Schemas["Port"];
export type CommandRequest = Schemas["CommandRequest"];
export type CommandOutput = Schemas["CommandOutput"];
export type TerminalSize = Schemas["TerminalSize"];
export type Exit = Schemas["Exit"];
export type WatchRequest = Schemas["WatchRequest"];
export type Change = Schemas["Change"];
export type Changes = Schemas["Changes"];
export type Image = Schemas["Image"];
export type ImageRequest = Schemas["ImageRequest"];
export type Layer = Schemas["Layer"];
export type Fleet = Schemas["Fleet"];
export type WorkerStatus = Schemas["WorkerStatus"];
export type Activity = Schemas["Activity"];
export type Execution = Schemas["Execution"];
export type ExecutionDetails = Schemas["ExecutionDetails"];
export type ExecutionPage = Schemas["ExecutionPage"];
export type Caller = Schemas["Caller"];
export type UsageReport = Schemas["UsageReport"];
export type TenantUsage = Schemas["TenantUsage"];
export type BuildLog = Schemas["BuildLog"];
export type SessionInfo = Schemas["Session"];
export type CommandInfo = Schemas["Command"];
export type Refusal = Schemas["Error"];
export type Tier = SessionInfo["tier"];
export type User = NonNullable<Request["user"]>;

/** A string is the content itself. To send a local file, pass `createReadStream(path)`. */
export type Content = string | Uint8Array | AsyncIterable<string | Uint8Array>;

export interface CallOptions {
  /** Gives up the call, which then throws the signal's reason. */
  signal?: AbortSignal;
  /** The W3C trace that the call continues. */
  traceparent?: string;
}

export interface TenantOptions extends CallOptions {
  /** For an operator, whose work is meant. */
  tenant?: string;
}

export interface PeriodOptions extends TenantOptions {
  /** A Date, or a text such as `"2030-01-31"` or `"15m"` (ago). */
  since?: Date | string;
  until?: Date | string;
}

export interface ExecutionFilter extends PeriodOptions {
  /** Any of them. */
  status?: Execution["status"] | Execution["status"][];
  /** All of them. */
  labels?: Record<string, string>;
  session?: string;
  /** The size of the page: 100, or up to 1,000. */
  limit?: number;
  /** The `next` of the page before. */
  cursor?: string;
}

export interface FileOptions extends CallOptions {
  /** Whose rights the call has. */
  user?: User;
}

export interface UploadOptions extends FileOptions {
  /** Such as `0o755` or `"0755"`. Without it, a file that is replaced keeps its own. */
  mode?: number | string;
  metadata?: Record<string, string>;
}

export interface FollowOptions extends CallOptions {
  /** The `next` of an earlier part. Without it, reading begins at the start. */
  from?: string;
}

export interface ReadOptions extends FollowOptions {
  /** How long to wait if there is nothing yet, up to 30,000. */
  wait_ms?: number;
}
