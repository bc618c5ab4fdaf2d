import { api } from "../api/client";
import type { FileInfo } from "../api/types";

export const FILE = "/v1/sessions/{id}/files/{path}";
const MOST_PREVIEWED = 2 << 20;

export const fileAt = (id: string, path: string): { params: { path: { id: string; path: string } } } => ({
  params: { path: { id, path } },
});

export interface Preview {
  start: Uint8Array;
  whole: boolean;
}

/** Returns a folder's entries, or the start of a file, however large that is. */
export async function readPath(id: string, path: string, signal: AbortSignal): Promise<FileInfo[] | Preview> {
  const { response } = await api.GET(FILE, { ...fileAt(id, path), parseAs: "stream", signal });
  if (response.headers.get("Sandfleet-File-Type") === "folder") return ((await response.json()) as { entries: FileInfo[] }).entries;
  const start = new Uint8Array(MOST_PREVIEWED);
  const reader = response.body?.getReader();
  for (let size = 0; ;) {
    const part = (await reader?.read())?.value;
    if (!part) return { start: start.subarray(0, size), whole: true };
    start.set(part.subarray(0, start.length - size), size);
    if ((size += part.length) > start.length) break;
  }
  await reader?.cancel();
  return { start, whole: false };
}
