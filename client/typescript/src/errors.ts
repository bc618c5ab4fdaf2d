import type { Refusal } from "./types.js";

/** A call failed. Each code of refusal has a subclass. */
export class SandfleetError extends Error {
  override name = this.constructor.name;
  code?: Refusal["code"] | "connection_failed";
  /** The part of the request at fault, such as "limits.cpus". */
  field?: string;
  /** The line at fault in a Dockerfile. */
  line?: number;
  /** The end of what a failed step of a build printed. */
  output?: string;
  /** In a batch, that of a job that was accepted nonetheless. */
  id?: string;
  /** How many seconds the fleet asked the caller to stay away. */
  retryAfter?: number;

  /** Makes the subclass that goes with the refusal's code. */
  static from({ code, message, field, line, output }: Refusal, retryAfter?: number): SandfleetError {
    const kind = Object.hasOwn(kinds, code) ? kinds[code] : SandfleetError;
    return Object.assign(new kind(message), { code, field, line, output, retryAfter });
  }
}

/** The request is malformed or out of bounds. */
export class InvalidRequest extends SandfleetError {}
/** The API key is missing or unknown. */
export class Unauthenticated extends SandfleetError {}
/** The policy does not allow the request, or its user may not touch the file. */
export class Forbidden extends SandfleetError {}
/** The tenant has no such thing. */
export class NotFound extends SandfleetError {}
/** The call contradicts an earlier one, or the state of the session. */
export class Conflict extends SandfleetError {}
/** The session's sandbox is gone, with its variables and files. */
export class SessionLost extends SandfleetError {}
/** A part of the snapshot is missing or corrupt. */
export class SnapshotDamaged extends SandfleetError {}
/** The body or the file does not fit. */
export class TooLarge extends SandfleetError {}
/** A step of a Dockerfile was run, and did not succeed. */
export class BuildFailed extends SandfleetError {}
/** The tenant has as much queued or running as it may. */
export class QueueFull extends SandfleetError {}
/** The fleet cannot take the call now. */
export class Unavailable extends SandfleetError {}
/** The snapshot or the image does not fit the store, or the tenant's share of it. */
export class StoreFull extends SandfleetError {}

/** No answer came from the fleet. Unless `unsent` is true, the call may have taken effect. */
export class ConnectionFailed extends SandfleetError {
  override code = "connection_failed" as const;
  unsent = false;
}

const kinds: Record<Refusal["code"], typeof SandfleetError> = {
  invalid_request: InvalidRequest,
  unauthenticated: Unauthenticated,
  forbidden: Forbidden,
  not_found: NotFound,
  conflict: Conflict,
  session_lost: SessionLost,
  snapshot_damaged: SnapshotDamaged,
  too_large: TooLarge,
  build_failed: BuildFailed,
  queue_full: QueueFull,
  unavailable: Unavailable,
  store_full: StoreFull,
};
