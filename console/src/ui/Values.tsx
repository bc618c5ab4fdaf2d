import type { VNode } from "preact";

import { to } from "../address";
import { distance, moment, shortId } from "../format";
import { Store, useStore } from "../store";
import { CopyButton } from "./Button";

export type Tone = "good" | "bad" | "warn" | "fault" | "busy" | "plain";

const tones: Record<Tone, string[]> = {
  good: ["ok", "passed", "ready"],
  bad: ["error", "failed", "compile_error", "wrong_answer"],
  warn: ["timeout", "cpu_limit", "memory_limit", "cordoned", "draining"],
  fault: ["lost", "expired", "checker_error"],
  busy: ["running"],
  plain: [],
};

export const toneOf = (status: string): Tone => (Object.keys(tones) as Tone[]).find((tone) => tones[tone].includes(status)) ?? "plain";

export function Status({ of }: { of: string }): VNode {
  return <span class={`status ${toneOf(of)}`}>{of.replaceAll("_", " ")}</span>;
}

const now = new Store(Date.now());
setInterval(() => document.hidden || now.set(Date.now()), 5000);

export function Time({ at }: { at: string }): VNode {
  useStore(now);
  return (
    <time dateTime={at} title={moment(at)}>
      {distance(at, Date.now())}
    </time>
  );
}

export function IdLink({ view, id }: { view: "executions" | "sessions"; id: string }): VNode {
  return (
    <a class="mono id" href={to([view, id])} title={id}>
      {shortId(id)}
    </a>
  );
}

export function Copyable({ text, what }: { text: string; what: string }): VNode {
  return (
    <span class="copyable">
      <code>{text}</code>
      <CopyButton text={text} label={`Copy the ${what}`} />
    </span>
  );
}

export const pairsOf = (labels: Record<string, string> = {}): string[] => Object.entries(labels).map(([key, value]) => `${key}=${value}`);

/** Nothing if there are none. With `link`, each leads to all that has it. */
export function labelsOf(labels?: Record<string, string>, link?: (pair: string) => string): VNode | undefined {
  const chips = pairsOf(labels).map((pair) =>
    link ? (
      <a key={pair} class="chip" href={link(pair)} title={pair}>
        {pair}
      </a>
    ) : (
      <span key={pair} class="chip" title={pair}>
        {pair}
      </span>
    ),
  );
  return chips.length ? <span class="chips">{chips}</span> : undefined;
}

/** How much of something is used. With no limit there is no bar. */
export function Meter({
  label,
  used,
  limit,
  format,
}: {
  label: string;
  used: number;
  limit?: number;
  format: (n: number) => string;
}): VNode {
  const share = limit ? Math.min(used / limit, 1) : 0;
  const text = limit ? `of ${format(limit)}` : "no limit";
  return (
    <div class="meter">
      <span>{label}</span>
      <span>
        <b>{format(used)}</b> {limit ? text : `· ${text}`}
      </span>
      {limit ? (
        <div
          class="track"
          role="meter"
          aria-label={label}
          aria-valuenow={Math.min(used, limit)}
          aria-valuemin={0}
          aria-valuemax={limit}
          aria-valuetext={`${format(used)} ${text}`}
        >
          <i class={share >= 1 ? "bad" : share >= 0.8 ? "warn" : "busy"} style={{ width: used ? `max(${share * 100}%, 4px)` : "0" }} />
        </div>
      ) : (
        <div class="track open" />
      )}
    </div>
  );
}
