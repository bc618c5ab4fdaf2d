import { Plus, SearchX, SquareTerminal } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";

import { to, useAddress } from "../address";
import { api, body } from "../api/client";
import { useOffer } from "../api/offer";
import { useSeesOthers, useSessions } from "../api/queries";
import type { Session, Tier } from "../api/types";
import { TenantFilter } from "../executions/Filters";
import { Ask, type Fields } from "../ui/Dialog";
import { matches, SearchBox, Select } from "../ui/Fields";
import { Page, Tabs } from "../ui/Layout";
import { Empty, Loaded } from "../ui/States";
import { Table } from "../ui/Table";
import { IdLink, labelsOf, pairsOf, Status, Time } from "../ui/Values";
import { DeleteSession, PauseOrResume } from "./actions";

/** What the lists of sessions and of snapshots have around them. */
export function SessionLists({ current, children }: { current: string; children: ComponentChildren }): VNode {
  return (
    <Page title="Sessions" lead="Sandboxes that keep their files and variables, and the snapshots taken of them." actions={<NewSession />}>
      <Tabs
        label="Lists"
        current={current}
        links={[
          ["Running and paused", to("sessions")],
          ["Snapshots", to("snapshots")],
        ]}
      />
      {children}
    </Page>
  );
}

export function Sessions(): VNode {
  const address = useAddress();
  const [words, state, tenant] = [address.get("q"), address.get("state"), address.get("tenant")];
  const wanted = (s: Session): boolean =>
    (!state || s.state === state) &&
    (!tenant || !s.tenant || s.tenant === tenant) &&
    matches(words, [s.id, s.tenant, s.tier, s.image, s.worker, ...pairsOf(s.labels)]);
  return (
    <SessionLists current="Running and paused">
      <div class="filters" role="search">
        <SearchBox label="Search sessions" hint="An id, a label, an image or a worker" value={words} onInput={(q) => address.set({ q })} />
        <Select
          label="State"
          options={[["", "any"], "running", "paused"]}
          value={state}
          onChange={(value) => address.set({ state: value })}
        />
        <TenantFilter />
      </div>
      <div class="card">
        <Loaded query={useSessions()}>
          {(sessions) => {
            const found = sessions.filter(wanted).sort((a, b) => Date.parse(b.created_at) - Date.parse(a.created_at));
            if (found.length > 0) return <Rows sessions={found} />;
            return sessions.length > 0 ? (
              <Empty icon={SearchX} title="No session matches" action={<a href={to("sessions")}>Clear the filters</a>} />
            ) : (
              <Empty icon={SquareTerminal} title="No sessions">
                A session is a small computer with a terminal, files and ports. Start one with New session, or with{" "}
                <code>sandfleet session create</code>.
              </Empty>
            );
          }}
        </Loaded>
      </div>
    </SessionLists>
  );
}

function Rows({ sessions }: { sessions: Session[] }): VNode {
  const address = useAddress();
  const actions = (session: Session): VNode => (
    <>
      <PauseOrResume session={session} small />
      <DeleteSession session={session} small />
    </>
  );
  return (
    <Table
      label="Sessions"
      rows={sessions}
      id={({ id }) => id}
      columns={[
        { title: "Id", cell: ({ id }) => <IdLink view="sessions" id={id} /> },
        { title: "State", cell: ({ state = "running" }) => <Status of={state} /> },
        useSeesOthers() && { title: "Tenant", evident: true, cell: ({ tenant }) => tenant },
        { title: "Runs on", evident: true, cell: ({ tier, image }) => (image ? `${tier} · ${image}` : tier) },
        { title: "Labels", kind: "wide", cell: ({ labels }) => labelsOf(labels, (q) => address.with({ q })) },
        { title: "Started", kind: "number", cell: ({ created_at }) => <Time at={created_at} /> },
        { title: "Ends", kind: "number", cell: ({ expires_at }) => <Time at={expires_at} /> },
        { title: "Actions", kind: "actions", cell: actions },
      ]}
    />
  );
}

function NewSession(): VNode {
  const { go } = useAddress();
  const { tiers, usualTier, images } = useOffer();
  const create = async (field: Fields): Promise<void> => {
    const request = {
      tier: (field("tier") as Tier) || undefined,
      image: field("image") || undefined,
      on_idle: field("idle") as Session["on_idle"],
    };
    go(to(["sessions", (await body(api.POST("/v1/sessions", { body: request }))).id]));
  };
  return (
    <Ask kind="primary" icon={Plus} text="New session" title="Start a session" verb="Start it" act={create}>
      <Select label="Tier" name="tier" options={[["", `default (${usualTier ?? "the fleet's"})`], ...tiers]} />
      <Select label="Image" name="image" options={[["", "default"], ...images]} />
      <Select
        label="When it is idle"
        name="idle"
        options={[
          ["pause", "pause it"],
          ["delete", "delete it"],
        ]}
      />
    </Ask>
  );
}
