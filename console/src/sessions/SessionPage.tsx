import { useQuery } from "@tanstack/preact-query";
import { Moon } from "lucide-preact";
import type { VNode } from "preact";

import { to } from "../address";
import { api, body, byId, refusedAs } from "../api/client";
import { CALM_MS, useSeesOthers } from "../api/queries";
import type { Session } from "../api/types";
import { useStore } from "../store";
import { Page, Tabs } from "../ui/Layout";
import { Empty, Loaded } from "../ui/States";
import { labelsOf, Status } from "../ui/Values";
import { DeleteSession, ForkSession, PauseOrResume, pausing, SnapshotSession } from "./actions";
import { Files } from "./Files";
import { SessionLineage } from "./Snapshots";
import { Ports } from "./Ports";
import { Summary } from "./Summary";
import { Terminals } from "./Terminals";

const tabs = [
  { path: "", title: "Summary", View: Summary },
  { path: "terminal", title: "Terminal", View: Terminals, wakes: true },
  { path: "files", title: "Files", View: Files, wakes: true },
  { path: "ports", title: "Ports", View: Ports },
  { path: "lineage", title: "Lineage", View: SessionLineage },
];

export function SessionPage({ id, tab }: { id: string; tab?: string }): VNode {
  const query = useQuery({
    queryKey: ["session", id],
    queryFn: () => body(api.GET("/v1/sessions/{id}", byId(id))),
    refetchInterval: ({ state }) => !refusedAs(state.error, "not_found", "session_lost") && CALM_MS,
    gcTime: 0, // It may have paused since.
  });
  const session = refusedAs(query.error, "not_found", "session_lost") ? undefined : query.data;
  const seesOthers = useSeesOthers();
  const lead = session && (
    <>
      <Status of={session.state ?? "running"} /> {seesOthers && session.tenant} {labelsOf(session.labels, (q) => to("sessions", { q }))}
    </>
  );
  const actions = session && [PauseOrResume, SnapshotSession, ForkSession, DeleteSession].map((Action) => <Action session={session} />);
  return (
    <Page title={id} code back={["Sessions", to("sessions")]} lead={lead} actions={actions}>
      <Loaded query={query}>{(data) => <Inside session={data} tab={tab} />}</Loaded>
    </Page>
  );
}

function Inside({ session, tab }: { session: Session; tab?: string }): VNode {
  const { title, View, wakes } = tabs.find(({ path }) => path === tab) ?? tabs[0]!;
  const asleep = useStore(pausing) === session.id || session.state === "paused";
  return (
    <>
      <Tabs
        label="Parts of the session"
        current={title}
        links={tabs.map((part) => [part.title, to(["sessions", session.id, part.path].filter(Boolean))])}
      />
      {wakes && asleep ? (
        <div class="card">
          <Empty icon={Moon} title="The session is paused">
            Resume it to reach its {title.toLowerCase()}.
          </Empty>
        </div>
      ) : (
        <View session={session} />
      )}
    </>
  );
}
