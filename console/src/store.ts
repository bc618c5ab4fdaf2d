import { useLayoutEffect, useState } from "preact/hooks";

/** A value that components far apart share. */
export class Store<Value> {
  #value: Value;
  readonly #listeners = new Set<() => void>();

  constructor(value: Value) {
    this.#value = value;
  }

  get value(): Value {
    return this.#value;
  }

  set(value: Value): void {
    this.#value = value;
    for (const listener of this.#listeners) listener();
  }

  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

export function useStore<Value>(store: Store<Value>): Value {
  const [, redraw] = useState({});
  useLayoutEffect(() => store.subscribe(() => redraw({})), [store]);
  return store.value;
}

type Area = "localStorage" | "sessionStorage";

/** A browser may refuse its storage, and the console then works without. */
export function recall(area: Area, name: string): string | null {
  try {
    return window[area].getItem(`sandfleet.${name}`);
  } catch {
    return null;
  }
}

export function remember(area: Area, name: string, value: string | null): void {
  try {
    if (value === null) window[area].removeItem(`sandfleet.${name}`);
    else window[area].setItem(`sandfleet.${name}`, value);
  } catch {
    // As in recall.
  }
}
