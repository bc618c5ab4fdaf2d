import uPlot from "uplot";

import { colour } from "../theme";
import type { Tone } from "../ui/Values";
import type { Mount } from "./Widget";

export interface Series {
  name: string;
  colour: Tone;
  values: (number | null)[];
}

export interface ChartProps {
  /** What it shows, for those who cannot see it. */
  label: string;
  /** In seconds. There are at least two. */
  times: number[];
  series: Series[];
  /** Bars are stacked. */
  bars?: boolean;
  /** The scale reaches at least this. */
  least?: number;
  format: (value: number) => string;
}

const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400];

const clock = (seconds: number, precise: boolean): string => new Date(seconds * 1000).toTimeString().slice(0, precise ? 8 : 5);

/** The last series is drawn first, so that each bar covers the foot of the one above it. */
function columns({ times, series, bars }: ChartProps): uPlot.AlignedData {
  const sums = times.map(() => 0);
  return [times, ...series.map(({ values }) => (bars ? values.map((value, i) => (value ? (sums[i]! += value) : null)) : values)).reverse()];
}

function line(name: string): uPlot.Series {
  const stroke = colour(`${name}-mark`);
  // A value between two gaps has no line to show it.
  const alone: uPlot.Series.Points.Filter = ({ data }, index) => {
    const values = data[index] as (number | null)[];
    return values.flatMap((value, i) =>
      value !== null && (values[i - 1] ?? null) === null && (values[i + 1] ?? null) === null ? [i] : [],
    );
  };
  return { stroke, width: 1.75, fill: stroke.replace(")", ", 0.1)"), points: { show: false, filter: alone, size: 5, fill: stroke } };
}

function bar(name: string): uPlot.Series {
  return { fill: colour(`${name}-mark`), width: 0, paths: uPlot.paths.bars!({ size: [0.8, 24] }), points: { show: false } };
}

export const mount: Mount<ChartProps> = (host, first) => {
  let props = first;
  const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
  const showTip = ({ cursor: { idx, left = 0 }, over }: uPlot): void => {
    const time = props.times[idx ?? -1];
    if ((tip.hidden = time === undefined)) return;
    const lines = props.series.flatMap(({ name, values }) =>
      typeof values[idx!] === "number" ? [`${name}: ${props.format(values[idx!]!)}`] : [],
    );
    tip.textContent = [clock(time, true), ...lines].join("\n");
    tip.style.translate = left > over.clientWidth / 2 ? `calc(${left - 12}px - 100%)` : `${left + 12}px`;
  };

  const axis: uPlot.Axis = { stroke: colour("muted"), font: `11px ${getComputedStyle(host).fontFamily}`, ticks: { show: false } };
  const size = (): { width: number; height: number } => ({ width: host.clientWidth, height: host.clientHeight });
  const halfStep = (): number => (props.times[1]! - props.times[0]!) / 2;
  const options: uPlot.Options = {
    ...size(),
    padding: [10, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: {
      x: { range: (_, start, end) => (props.bars ? [start - halfStep(), end + halfStep()] : [start, end]) },
      y: { range: (_, __, most) => [0, Math.max((most ?? 0) * 1.1, props.least ?? 1)] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 80,
        incrs: TICK_SECONDS,
        grid: { show: false },
        values: (_, ticks, __, ___, step) => ticks.map((tick) => clock(tick, step < 60)),
      },
      {
        ...axis,
        size: 58,
        space: 24,
        grid: { stroke: colour("line"), width: 1 },
        values: (_, ticks) => ticks.map((tick) => props.format(tick)),
      },
    ],
    series: [{}, ...props.series.map((series) => (props.bars ? bar : line)(series.colour)).reverse()],
    hooks: { setCursor: [showTip] },
  };
  const plot = new uPlot(options, columns(props), host);
  plot.over.append(tip);
  const observer = new ResizeObserver(() => plot.setSize(size()));
  observer.observe(host);
  Object.assign(host, { role: "img", ariaLabel: props.label });
  return {
    update(next) {
      props = next;
      host.ariaLabel = props.label;
      plot.setData(columns(props));
    },
    destroy() {
      observer.disconnect();
      plot.destroy();
    },
  };
};
