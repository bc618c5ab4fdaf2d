import { Activity, Compass, Layers, ListChecks, Play, SquareTerminal, Users, type LucideIcon } from "lucide-preact";
import type { VNode } from "preact";

import { to } from "../address";
import { ExecutionPage } from "../executions/ExecutionPage";
import { Executions } from "../executions/Executions";
import { Build } from "../images/Build";
import { ImagePage } from "../images/ImagePage";
import { Images } from "../images/Images";
import { Overview } from "../overview/Overview";
import { Playground } from "../playground/Playground";
import { SessionPage } from "../sessions/SessionPage";
import { Sessions } from "../sessions/Sessions";
import { Snapshots } from "../sessions/Snapshots";
import { Tenants } from "../tenants/Tenants";
import { Page } from "../ui/Layout";
import { Empty } from "../ui/States";

export interface Section {
  title: string;
  icon: LucideIcon;
  /** The first parts of its addresses. Its link leads to the first. */
  paths: [string, ...string[]];
}

export const sections: Section[] = [
  { title: "Playground", icon: Play, paths: ["", "playground"] },
  { title: "Overview", icon: Activity, paths: ["overview"] },
  { title: "Executions", icon: ListChecks, paths: ["executions"] },
  { title: "Sessions", icon: SquareTerminal, paths: ["sessions", "snapshots"] },
  { title: "Images", icon: Layers, paths: ["images", "build"] },
  { title: "Tenants", icon: Users, paths: ["tenants"] },
];

export function View({ parts: [first = "", ...rest] }: { parts: string[] }): VNode {
  const [id, tab] = rest;
  switch (first) {
    case "":
    case "playground":
      return <Playground />;
    case "overview":
      return <Overview />;
    case "executions":
      return id ? <ExecutionPage id={id} /> : <Executions />;
    case "sessions":
      return id ? <SessionPage id={id} tab={tab} /> : <Sessions />;
    case "snapshots":
      return <Snapshots />;
    case "images":
      return id ? <ImagePage name={rest.join("/")} /> : <Images />;
    case "build":
      return <Build />;
    case "tenants":
      return <Tenants />;
  }
  return (
    <Page title="Off the chart">
      <Empty icon={Compass} title="The console has no such page" action={<a href={to("")}>Go to the playground</a>} />
    </Page>
  );
}
