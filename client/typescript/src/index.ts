/**
 * Run untrusted code on a Sandfleet fleet. What a program did is in its result: only a refusal, or a fleet out
 * of reach, throws a SandfleetError. Requests and answers have the fields of the HTTP API.
 */
export type { BatchAnswer } from "./batches.js";
export { Client } from "./client.js";
export { Command } from "./command.js";
export type { ClientOptions } from "./endpoint.js";
export * from "./errors.js";
export type { components, operations, paths } from "./openapi.js";
export { Session } from "./session.js";
export type * from "./types.js";
export { Watch } from "./watch.js";
