import { recall, remember, Store } from "./store";

export type Scheme = "light" | "dark";

const system = matchMedia("(prefers-color-scheme: dark)");
const ofSystem = (): Scheme => (system.matches ? "dark" : "light");

export const scheme = new Store<Scheme>("light");

function apply(chosen = recall("localStorage", "theme")): void {
  const next = chosen === "light" || chosen === "dark" ? chosen : ofSystem();
  document.documentElement.dataset.theme = next;
  scheme.set(next);
}

/** Choosing what the system has goes back to following it. */
export function toggleTheme(): void {
  const next = scheme.value === "dark" ? "light" : "dark";
  remember("localStorage", "theme", next === ofSystem() ? null : next);
  apply(next);
}

/** Resolves one of the style sheet's colours, for a canvas. */
export function colour(name: string): string {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

system.addEventListener("change", () => apply());
apply();
