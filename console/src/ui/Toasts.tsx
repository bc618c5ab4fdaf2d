import { CircleAlert, CircleCheck, X } from "lucide-preact";
import type { VNode } from "preact";

import { Store, useStore } from "../store";
import { IconButton } from "./Button";

interface Toast {
  id: number;
  text: string;
  tone: "good" | "bad";
}

const toasts = new Store<Toast[]>([]);
const dismiss = (id: number): void => toasts.set(toasts.value.filter((shown) => shown.id !== id));
let made = 0;

/** A failure stays until it is dismissed, or others push it out. */
export function toast(text: string, tone: Toast["tone"] = "good"): void {
  const id = made++;
  toasts.set([...toasts.value.slice(-2), { id, text, tone }]);
  if (tone === "good") setTimeout(() => dismiss(id), 5000);
}

export const clearToasts = (): void => toasts.set([]);

export function Toasts(): VNode {
  return (
    <div class="toasts" role="log" aria-label="Notices">
      {useStore(toasts).map(({ id, text, tone }) => (
        <div key={id} class={`toast ${tone}`}>
          {tone === "good" ? <CircleCheck /> : <CircleAlert />}
          <p>{text}</p>
          <IconButton icon={X} label="Dismiss" onClick={() => dismiss(id)} />
        </div>
      ))}
    </div>
  );
}
