import { useLocation } from "preact-iso/router";

export const BASE = "/console/";

export type Query = Record<string, string | string[] | undefined>;

function search(query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values ?? []].flat().flatMap((value) => (value ? [[name, value]] : [])));
  return pairs.length ? `?${new URLSearchParams(pairs).toString()}` : "";
}

/** The address of a view. Whatever the parts hold, it stays within the console. */
export function to(path: string | string[], query: Query = {}): string {
  return BASE + [path].flat().map(encodeURIComponent).join("/") + search(query);
}

export interface Address {
  /** The parts of the path after /console/. */
  parts: string[];
  get: (name: string) => string;
  all: (name: string) => string[];
  /** This view's address, with some parameters changed. */
  with: (changes: Query) => string;
  /** Changes parameters, with no new entry in the history. */
  set: (changes: Query) => void;
  go: (address: string) => void;
}

export function useAddress(): Address {
  const { url, path, route } = useLocation();
  const parameters = new URL(url, location.origin).searchParams;
  const current = Object.fromEntries([...parameters.keys()].map((name) => [name, parameters.getAll(name)]));
  const parts = path.slice(BASE.length).split("/").filter(Boolean).map(decode);
  const changed = (changes: Query): string => to(parts, { ...current, ...changes });
  return {
    parts,
    get: (name) => parameters.get(name) ?? "",
    all: (name) => parameters.getAll(name),
    with: changed,
    set: (changes) => route(changed(changes), true),
    go: (address) => route(address),
  };
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
