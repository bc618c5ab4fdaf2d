import createClient from "openapi-fetch";

import type { paths } from "../../../client/typescript/src/openapi";
import { apiKey } from "./key";
import type { Refusal } from "./types";

/** A refusal, or a fleet out of reach. */
export class ApiError extends Error {
  constructor(
    readonly code: Refusal["code"] | "unreachable",
    message: string,
  ) {
    super(message);
  }
}

export const refusedAs = (error: unknown, ...codes: ApiError["code"][]): boolean => error instanceof ApiError && codes.includes(error.code);

async function refusal(response: Response): Promise<ApiError> {
  const body = (await response.json().catch(() => null)) as { error?: Refusal } | null;
  if (body?.error?.code) return new ApiError(body.error.code, body.error.message);
  return new ApiError(
    "unreachable",
    `Something other than the fleet answered, with the status ${response.status}. Check the proxy in front of it.`,
  );
}

async function send(request: Request): Promise<Response> {
  if (apiKey.value && !request.headers.has("Authorization")) request.headers.set("Authorization", `Bearer ${apiKey.value}`);
  const response = await fetch(request).catch((cause: unknown) => {
    throw request.signal.aborted ? cause : new ApiError("unreachable", "The fleet does not answer. Check that its dispatcher is running.");
  });
  if (!response.ok) throw await refusal(response);
  return response;
}

/** The public API, typed by its description. A call that fails throws an ApiError. */
export const api = createClient<paths>({ baseUrl: location.origin, fetch: send, cache: "no-store", redirect: "error" });

/** The body of a call's answer. */
export async function body<Data>(call: Promise<{ data?: Data }>): Promise<Data> {
  return (await call).data as Data;
}

/** The parameters of a route that takes only an id. */
export const byId = (id: string): { params: { path: { id: string } } } => ({ params: { path: { id } } });
