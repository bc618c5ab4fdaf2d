import { recall, remember } from "../store";

/** What has been typed, by language. It lasts as long as the tab, and never goes into an address. */
export function readDrafts(): Map<string, string> {
  return new Map(JSON.parse(recall("sessionStorage", "draft") ?? "[]") as [string, string][]);
}

export function keepDraft(language: string, code: string): void {
  remember("sessionStorage", "draft", JSON.stringify([...readDrafts().set(language, code)]));
}
