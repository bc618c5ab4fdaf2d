import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

import { to, useAddress } from "../address";
import { viewOfId } from "../api/ids";
import { Dialog } from "../ui/Dialog";
import { matches } from "../ui/Fields";
import { sections } from "./views";

/** Ctrl+K asks where to go, and "/" leads to the view's search. A terminal keeps both for its program. */
export function useShortcuts(goTo: () => void): void {
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      const target = event.target as Element;
      if (event.defaultPrevented || target.closest(".screen, dialog")) return;
      const search = document.querySelector<HTMLElement>("main [type=search]");
      if (event.key === "k" && (event.ctrlKey || event.metaKey)) goTo();
      else if (event.key === "/" && search && !target.closest("input, textarea, select, .editor")) search.focus();
      else return;
      event.preventDefault();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
}

const places = [
  ...sections.map(({ title, paths }) => ({ title, address: to(paths[0]) })),
  { title: "Running executions", address: to("executions", { status: "queued,running" }) },
  { title: "Snapshots", address: to("snapshots") },
];

export function GoTo({ onClose }: { onClose: () => void }): VNode {
  const { go } = useAddress();
  const [typed, setTyped] = useState("");
  const id = typed.trim();
  const view = viewOfId(id);
  const found = view ? [{ title: `Open ${id}`, address: to([view, id]) }] : places.filter(({ title }) => matches(typed, [title]));
  const step = (event: KeyboardEvent): void => {
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    const stops = [...(event.currentTarget as Element).querySelectorAll<HTMLElement>("input, a")];
    stops.at((stops.indexOf(event.target as HTMLElement) + (event.key === "ArrowDown" ? 1 : -1)) % stops.length)?.focus();
  };
  return (
    <Dialog title="Go to" onClose={onClose}>
      <form
        class="go-to stack"
        onKeyDown={step}
        onSubmit={(event) => {
          event.preventDefault();
          if (!found[0]) return;
          onClose();
          go(found[0].address);
        }}
      >
        <input
          aria-label="A view or an id"
          placeholder="A view, or the id of an execution or a session"
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        <div>
          {found.map(({ title, address }) => (
            <a key={address} href={address} onClick={onClose}>
              {title}
            </a>
          ))}
          {found.length === 0 && <p class="muted">No view has that name, and it is not a whole id.</p>}
        </div>
      </form>
    </Dialog>
  );
}
