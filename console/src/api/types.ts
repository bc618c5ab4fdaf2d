// The TypeScript client generates these from docs/openapi.yaml. None of its code is in the bundle.
import type { components } from "../../../client/typescript/src/openapi";

type Schemas = components["schemas"];

export type Activity = Schemas["Activity"];
export type BuildLog = Schemas["BuildLog"];
export type Caller = Schemas["Caller"];
export type Command = Schemas["Command"];
export type Execution = Schemas["Execution"];
export type ExecutionDetails = Schemas["ExecutionDetails"];
export type FileInfo = Schemas["FileInfo"];
export type Fleet = Schemas["Fleet"];
export type Image = Schemas["Image"];
export type Job = Schemas["Request"];
export type Limits = Schemas["Limits"];
export type Outcome = Schemas["Outcome"];
export type Output = NonNullable<Outcome["outputs"]>[number];
export type Refusal = Schemas["Error"];
export type Result = Schemas["Result"];
export type Session = Schemas["Session"];
export type Snapshot = Schemas["Snapshot"];
export type Status = Result["status"];
export type StreamEvent = Schemas["Event"];
export type TenantUsage = Schemas["TenantUsage"];
export type Tier = Session["tier"];
export type Worker = Schemas["WorkerStatus"];
