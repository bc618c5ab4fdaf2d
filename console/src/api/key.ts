import { recall, remember, Store } from "../store";

/** The API key, which goes nowhere but into the Authorization header. */
export const apiKey = new Store(recall("sessionStorage", "key") ?? recall("localStorage", "key") ?? "");

/** Keeps a key until the tab closes, or on this device. An empty one signs out. */
export function setKey(key: string, lasting = false): void {
  remember("sessionStorage", "key", key && !lasting ? key : null);
  remember("localStorage", "key", key && lasting ? key : null);
  if (!key) remember("sessionStorage", "draft", null);
  apiKey.set(key);
}
