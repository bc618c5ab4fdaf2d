import { keepPreviousData, useQuery } from "@tanstack/preact-query";
import type { VNode } from "preact";

import { useAddress } from "../address";
import { api, body, refusedAs } from "../api/client";
import { BRISK_MS, useFleet } from "../api/queries";
import type { Fleet } from "../api/types";
import { count, duration, plural } from "../format";
import { Card, Page, Tabs } from "../ui/Layout";
import { Loaded, Notice } from "../ui/States";
import { Table } from "../ui/Table";
import { Charts } from "./Charts";
import { problemsOf } from "./problems";
import { Workers } from "./Workers";

const WINDOWS = [2, 5, 15, 60];
const MOST_PROBLEMS = 8;

export function Overview(): VNode {
  const address = useAddress();
  const minutes = WINDOWS.find((length) => String(length) === address.get("minutes")) ?? 5;
  const fleet = useFleet();
  const activity = useQuery({
    queryKey: ["activity", minutes],
    queryFn: () => body(api.GET("/v1/fleet/activity", { params: { query: { window_ms: minutes * 60_000 } } })),
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => !refusedAs(state.error, "forbidden") && BRISK_MS,
  });
  const problems = fleet.data ? problemsOf(fleet.data, activity.data) : [];
  const windows = (
    <Tabs
      kind="segments"
      label="Period"
      current={`${minutes} min`}
      links={WINDOWS.map((length) => [`${length} min`, address.with({ minutes: String(length) })])}
    />
  );
  return (
    <Page title="Overview" lead={fleet.data && summary(fleet.data, problems.length === 0)} actions={windows}>
      {problems.length > 0 && (
        <section class="stack tight" aria-label="What is wrong">
          {problems.slice(0, MOST_PROBLEMS).map(({ tone, text, link }) => (
            <Notice tone={tone}>
              {text} {link && <a href={link}>See them</a>}
            </Notice>
          ))}
          {problems.length > MOST_PROBLEMS && <p class="muted">And {problems.length - MOST_PROBLEMS} more.</p>}
        </section>
      )}
      {refusedAs(activity.error, "forbidden") ? (
        <Notice tone="info">This fleet shows its charts only to operators.</Notice>
      ) : (
        <Loaded query={activity}>{(data) => <Charts activity={data} minutes={minutes} />}</Loaded>
      )}
      <Loaded query={fleet}>
        {({ workers, tiers }) => (
          <>
            <Workers workers={workers} />
            {tiers.length > 0 && <Tiers tiers={tiers} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}

function summary({ workers }: Fleet, well: boolean): string {
  const sum = (field: "slots" | "running" | "sessions"): number => workers.reduce((total, worker) => total + worker[field], 0);
  const load = `The whole fleet has ${plural(sum("running"), "job")} and ${plural(sum("sessions"), "session")} running on ${plural(workers.length, "worker")}.`;
  return well ? `${load} Nothing is wrong.` : load;
}

function Tiers({ tiers }: Pick<Fleet, "tiers">): VNode {
  return (
    <Card title="Tiers" flush>
      <Table
        label="Tiers"
        rows={tiers}
        id={({ tier }) => tier}
        columns={[
          { title: "Tier", cell: ({ tier }) => <b>{tier}</b> },
          { title: "Workers", kind: "number", cell: ({ workers }) => count(workers) },
          { title: "Slots", kind: "number", cell: ({ slots }) => count(slots) },
          { title: "Warm", kind: "number", cell: ({ warm }) => count(warm) },
          { title: "Running", kind: "number", cell: ({ running }) => count(running) },
          { title: "Waiting", kind: "number", cell: ({ backlog }) => count(backlog) },
          { title: "Oldest job", kind: "number", cell: ({ oldest_job_ms }) => (oldest_job_ms ? duration(oldest_job_ms) : "none") },
        ]}
      />
    </Card>
  );
}
