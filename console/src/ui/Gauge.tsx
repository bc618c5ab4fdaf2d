import type { VNode } from "preact";

import { Chart } from "../widgets";
import type { ChartProps, Series } from "../widgets/chart";

interface Props extends Omit<ChartProps, "label"> {
  title: string;
  value: string;
  unit: string;
  /** The legend has each one's `note`, and leads to its `link`. */
  series: (Series & { note?: string; link?: string })[];
}

/** A figure, and the chart of how it came about. */
export function Gauge({ title, value, unit, ...chart }: Props): VNode {
  const legend = chart.series.filter(({ note }) => note !== "0" && (note || chart.series.length > 1));
  return (
    <section class="card gauge" aria-label={title}>
      <header>
        <div>
          <h2>{title}</h2>
          <p>
            <b>{value}</b> {unit}
          </p>
        </div>
        <ul class="legend">
          {legend.map(({ name, colour, note = "", link }) => (
            <li key={name} class={colour}>
              {link ? <a href={link}>{`${note} ${name}`}</a> : `${note} ${name}`.trim()}
            </li>
          ))}
        </ul>
      </header>
      {chart.times.length > 1 ? (
        <Chart label={`${title} over time, now ${value} ${unit}`} {...chart} />
      ) : (
        <p class="chart waiting">Taking the first readings…</p>
      )}
    </section>
  );
}
