import type { VNode } from "preact";

import type { Result } from "../api/types";
import { bytes, duration } from "../format";
import { Card, Facts } from "../ui/Layout";

export function Timing({ result: { timing, usage } }: { result: Result }): VNode | null {
  if (!timing) return null;
  const phases = [
    { name: "Queued", ms: timing.queue_ms, tone: "plain" },
    { name: "Starting", ms: timing.start_ms, tone: "warn" },
    { name: "Running", ms: timing.run_ms, tone: "busy" },
  ];
  const sum = (end: number): number => phases.slice(0, end).reduce((total, { ms }) => total + ms, 0);
  const share = (ms: number): string => `${(99 * ms) / (sum(3) || 1)}%`;
  return (
    <Card title="Timing" aside={duration(sum(3))}>
      <div class="stack">
        <div class="waterfall">
          {phases.map(({ name, ms, tone }, i) => (
            <div key={name}>
              <span>{name}</span>
              <span class="track">
                <i class={tone} style={{ marginLeft: share(sum(i)), width: `max(${share(ms)}, 3px)` }} />
              </span>
              <b>{duration(ms)}</b>
            </div>
          ))}
        </div>
        <Facts
          of={{
            "CPU time": usage && duration(usage.cpu_ms),
            "Wait for CPU": timing.cpu_wait_ms ? duration(timing.cpu_wait_ms) : undefined,
            "Peak memory": usage && bytes(usage.peak_memory_bytes),
          }}
        />
      </div>
    </Card>
  );
}
