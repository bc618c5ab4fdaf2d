// The API's calls as data. The compiler holds each to its route in the generated types.
import { NotFound, SandfleetError, SessionLost } from "./errors.js";
import type { paths } from "./openapi.js";
import type { Content } from "./types.js";

export const LONGEST_WAIT_MS = 30_000;
const PART_BYTES = 256 << 10;

export interface Call<Answer> {
  method: Uppercase<Method>;
  target: string;
  body?: string;
  content?: Content;
  /** Whether making the call twice does no more than making it once. */
  repeatable: boolean;
  /** Never set: it carries the type. */
  answer?: Answer;
}

type Method = "get" | "put" | "post" | "patch" | "delete";
type MethodOf<Route> = { [M in Method]: Route extends Record<M, object> ? M : never }[Method];
type Json<Message> = Message extends { content: { "application/json": infer Value } } ? Value : never;

type Parts<Operation> = Operation extends { parameters: { query?: infer Query }; requestBody?: infer Body }
  ? Pick<Operation["parameters"], "path" & keyof Operation["parameters"]> & {
      query?: Query;
      body?: Json<Body>;
      content?: Content;
      repeatable: boolean;
    }
  : never;

type Answer<Operation> = Operation extends { responses: infer Responses }
  ? [Json<Responses[Exclude<keyof Responses, "default">]>] extends [never]
    ? void
    : Json<Responses[Exclude<keyof Responses, "default">]>
  : never;

interface AnyParts {
  path?: Record<string, string | number>;
  query?: Record<string, string | number | boolean | string[] | undefined>;
  body?: object;
  content?: Content;
  repeatable: boolean;
}

export function call<Route extends keyof paths, M extends MethodOf<paths[Route]>>(
  method: M,
  route: Route,
  parts: Parts<paths[Route][M]>,
): Call<Answer<paths[Route][M]>> {
  const { path = {}, query = {}, body, content, repeatable } = parts as AnyParts;
  const search = new URLSearchParams();
  for (const [name, given] of Object.entries(query)) {
    for (const value of [given ?? []].flat()) search.append(name, String(value));
  }
  const target = route.replace(/{(\w+)}/g, (_, name: string) => segment(name, path[name]));
  return {
    method: method.toUpperCase() as Uppercase<Method>,
    target: search.size ? `${target}?${search.toString()}` : target,
    body: body && JSON.stringify(body),
    content,
    repeatable,
  };
}

/** Escapes a value so that nothing on the way takes it for path syntax. */
function segment(field: string, value: string | number | undefined): string {
  if (value === undefined || /\p{Surrogate}/u.test(String(value))) {
    const message = `${field} is ${value === undefined ? "missing" : "not valid Unicode"}`;
    throw SandfleetError.from({ code: "invalid_request", message, field });
  }
  return encodeURIComponent(value).replaceAll(".", "%2E");
}

export function pairs(values: Record<string, string> = {}): string[] {
  return Object.entries(values).map(([key, value]) => `${key}=${value}`);
}

/** Cuts data into what one call takes. Even no data is one part. */
export function* slices(data: string | Uint8Array): Generator<{ base64: string; size: number; last: boolean }> {
  const bytes = Buffer.from(data);
  for (let start = 0; start === 0 || start < bytes.length; start += PART_BYTES) {
    const part = bytes.subarray(start, start + PART_BYTES);
    yield { base64: part.toString("base64"), size: part.length, last: start + part.length === bytes.length };
  }
}

/** For the `catch` of a call that ends something. */
export function unlessGone(error: unknown): void {
  if (!(error instanceof NotFound || error instanceof SessionLost)) throw error;
}
