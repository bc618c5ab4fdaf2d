import type { VNode } from "preact";

import { to } from "../address";
import type { Activity } from "../api/types";
import { count, duration, figure } from "../format";
import { Gauge } from "../ui/Gauge";
import { verdicts } from "./verdicts";

type Point = Activity["points"][number];

const MOST_BARS = 50;

const sum = (values: (number | null | undefined)[]): number => values.reduce<number>((total, value) => total + (value ?? 0), 0);
const ended = (point: Point): number => sum(Object.values(point.ended));

export function Charts({ activity: { points, step_ms }, minutes }: { activity: Activity; minutes: number }): VNode {
  const times = points.map(({ at }) => Date.parse(at) / 1000);
  const seconds = step_ms / 1000;
  const each = (read: (point: Point) => number | undefined): (number | null)[] => points.map((point) => read(point) ?? null);

  // A bar's edges are fixed in time, so that it does not change as the window moves.
  const width = seconds * Math.max(Math.ceil(points.length / MOST_BARS), 1);
  const bars = [...Map.groupBy(points, ({ at }) => Math.floor(Date.parse(at) / 1000 / width))];
  const outcomes = verdicts.map(({ name, tone, statuses }) => {
    const values = bars.map(([, group]) => sum(group.flatMap((point) => statuses.map((status) => point.ended[status]))));
    return {
      name,
      colour: tone,
      values,
      note: count(sum(values)),
      link: to("executions", { status: statuses.join(), since: `${minutes}m` }),
    };
  });

  const total = sum(points.map(ended));
  const recent = points.slice(-5);
  const rate = sum(recent.map(ended)) / (recent.length * seconds || 1);
  const median = points.findLast((point) => point.latency_p50_ms !== undefined)?.latency_p50_ms;
  return (
    <div class="gauges">
      <Gauge
        title="Throughput"
        value={figure(rate)}
        unit="a second"
        times={times}
        format={figure}
        series={[{ name: "ended", colour: "busy", values: each((point) => ended(point) / seconds), note: count(total) }]}
      />
      <Gauge
        title="Latency"
        value={median === undefined ? "–" : duration(median)}
        unit="latest median"
        times={times}
        format={duration}
        least={10}
        series={[
          { name: "median", colour: "busy", values: each((point) => point.latency_p50_ms) },
          { name: "95th percentile", colour: "warn", values: each((point) => point.latency_p95_ms) },
        ]}
      />
      <Gauge
        title="Backlog"
        value={count(points.at(-1)?.backlog ?? 0)}
        unit="waiting"
        times={times}
        format={figure}
        least={4}
        series={[
          { name: "waiting", colour: "warn", values: each((point) => point.backlog) },
          { name: "running", colour: "busy", values: each((point) => point.running) },
        ]}
      />
      <Gauge
        title="Verdicts"
        value={total ? `${Math.floor((1000 * sum(outcomes[0]!.values)) / total) / 10}%` : "–"}
        unit="ok"
        times={bars.map(([bar]) => (bar + 0.5) * width)}
        format={figure}
        least={4}
        bars
        series={outcomes}
      />
    </div>
  );
}
