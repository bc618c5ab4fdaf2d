import type { VNode } from "preact";

import { useStore } from "../store";
import { scheme } from "../theme";
import type { ChartProps } from "./chart";
import type { EditorProps } from "./editor";
import type { TerminalProps } from "./terminal";
import { Widget } from "./Widget";

export function Editor(props: EditorProps): VNode {
  return <Widget class="editor" load={() => import("./editor")} props={props} />;
}

export function Terminal(props: TerminalProps): VNode {
  return <Widget class="screen" load={() => import("./terminal")} props={props} />;
}

/** A canvas takes its colours once, so a new theme makes a new chart. */
export function Chart(props: ChartProps): VNode {
  return <Widget key={useStore(scheme)} class="chart" load={() => import("./chart")} props={props} />;
}
