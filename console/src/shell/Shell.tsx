import { KeyRound, LogOut, Moon, Search, Sun } from "lucide-preact";
import type { VNode } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";

import { to, useAddress } from "../address";
import { apiKey, setKey } from "../api/key";
import { useCaller, useFleet } from "../api/queries";
import { plural } from "../format";
import { problemsOf } from "../overview/problems";
import { useStore } from "../store";
import { scheme, toggleTheme } from "../theme";
import { IconButton } from "../ui/Button";
import { Failure, Notice } from "../ui/States";
import { Toasts } from "../ui/Toasts";
import { Brand, Dunes } from "./Brand";
import { GoTo, useShortcuts } from "./GoTo";
import { sections, View } from "./views";

export function Shell({ onUseKey }: { onUseKey: () => void }): VNode {
  const { parts } = useAddress();
  const { name, operator } = useCaller();
  const dark = useStore(scheme) === "dark";
  const { error } = useFleet();
  const [going, setGoing] = useState(false);
  useShortcuts(() => setGoing(true));

  // A new page takes the focus, as it would after a load. A tab within one does not.
  const page = parts.slice(0, 2).join("/");
  const main = useRef<HTMLElement>(null);
  const shown = useRef(page);
  useLayoutEffect(() => {
    if (shown.current === page) return;
    shown.current = page;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page]);

  return (
    <div class="shell">
      <button class="skip button" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <header class="rail">
        <Brand />
        <nav aria-label="Views">
          {sections.map(({ title, icon: Icon, paths }) => (
            <a key={title} href={to(paths[0])} aria-current={paths.includes(parts[0] ?? "") ? "page" : undefined}>
              <Icon />
              {title}
            </a>
          ))}
        </nav>
        <Pulse />
        <div class="who">
          <p>
            <b>{name}</b>
            {operator ? "operator" : "tenant"}
          </p>
          <IconButton icon={Search} label="Go to (Ctrl+K)" onClick={() => setGoing(true)} />
          <IconButton icon={dark ? Sun : Moon} label={dark ? "Use the light theme" : "Use the dark theme"} onClick={toggleTheme} />
          {apiKey.value ? (
            <IconButton icon={LogOut} label="Sign out" onClick={() => setKey("")} />
          ) : (
            !operator && <IconButton icon={KeyRound} label="Use a key" onClick={onUseKey} />
          )}
        </div>
        <Dunes />
      </header>
      <main ref={main} tabIndex={-1}>
        {error && <Notice tone="bad">{error.message} What you see may be out of date, and the console keeps trying.</Notice>}
        <Guarded key={page} parts={parts} />
      </main>
      {going && <GoTo onClose={() => setGoing(false)} />}
      <Toasts />
    </div>
  );
}

/** A view that breaks leaves the others within reach. */
function Guarded({ parts }: { parts: string[] }): VNode {
  const [error, reset] = useErrorBoundary(reportError) as [Error | undefined, () => void];
  return error ? <Failure error={error} retry={reset} /> : <View parts={parts} />;
}

/** The fleet's health, on every page. */
function Pulse(): VNode | null {
  const { data: fleet, error } = useFleet();
  if (!fleet) return null;
  const problems = problemsOf(fleet).filter(({ tone }) => tone !== "info");
  const running = fleet.workers.reduce((sum, worker) => sum + worker.running, 0);
  return (
    <a class="pulse" href={to("overview")}>
      <b class={error ? "bad" : (problems[0]?.tone ?? "good")}>
        {error ? "Out of reach" : problems.length ? plural(problems.length, "problem") : "All is well"}
      </b>
      {plural(fleet.workers.length, "worker")}, {running} running
    </a>
  );
}
