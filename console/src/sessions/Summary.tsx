import { useQuery } from "@tanstack/preact-query";
import { Moon } from "lucide-preact";
import type { VNode } from "preact";

import { to } from "../address";
import { api, body, byId } from "../api/client";
import { BRISK_MS, CALM_MS } from "../api/queries";
import type { Session } from "../api/types";
import { bytes, duration, moment } from "../format";
import { Gauge } from "../ui/Gauge";
import { Card, Facts } from "../ui/Layout";
import { Empty, Loaded } from "../ui/States";
import { IdLink, labelsOf, Time } from "../ui/Values";

const MIB = 1 << 20;

export function Summary({ session }: { session: Session }): VNode {
  const { id, state, tier, isolation, memory_kept, restored, forked_from, snapshot } = session;
  return (
    <div class="split">
      {state === "paused" ? (
        <div class="card">
          <Empty icon={Moon} title="The session is paused">
            It holds no sandbox, and uses only room in the store. Its next call resumes it.
          </Empty>
        </div>
      ) : (
        <Usage session={session} />
      )}
      <Card title="Details" aside={<a href={to("executions", { session: id })}>Its cells</a>}>
        <Facts
          of={{
            Tier: isolation ? `${tier} (${isolation})` : tier,
            Image: session.image,
            Worker: state !== "paused" && session.worker,
            Network: session.network ?? "none",
            Started: moment(session.created_at),
            Ends: <Time at={session.expires_at} />,
            "When idle": `${session.on_idle ?? "delete"} after ${duration(session.idle_timeout_ms)}`,
            Pauses: session.pauses_at && <Time at={session.pauses_at} />,
            "Saved every": session.snapshot_every_ms ? duration(session.snapshot_every_ms) : undefined,
            Memory: memory_kept !== undefined && (memory_kept ? "kept" : `not kept: ${session.memory_reason ?? ""}`),
            "Went back to": restored && moment(restored.taken_at),
            "Fork of": forked_from && <IdLink view="sessions" id={forked_from} />,
            Snapshot: snapshot && (
              <a class="mono" href={to("snapshots", { q: snapshot })}>
                {snapshot}
              </a>
            ),
            Metadata: labelsOf(session.metadata),
          }}
        />
      </Card>
    </div>
  );
}

function Usage({ session: { id, limits } }: { session: Session }): VNode {
  const usage = useQuery({
    queryKey: ["session usage", id],
    queryFn: async () => (await body(api.GET("/v1/sessions/{id}/usage", byId(id)))).samples,
    refetchInterval: ({ state }) => ((state.data?.length ?? 0) < 5 ? BRISK_MS : CALM_MS),
  });
  const mebibytes = (n: number): string => bytes(n * MIB);
  const gauges = [
    {
      title: "Processors",
      colour: "busy",
      field: "cpus",
      scale: 1,
      limit: limits.cpus,
      format: (n: number) => String(Number(n.toFixed(2))),
    },
    { title: "Memory", colour: "fault", field: "memory_bytes", scale: MIB, limit: limits.memory_mb, format: mebibytes },
    { title: "Disk", colour: "warn", field: "disk_bytes", scale: MIB, limit: limits.disk_mb, format: mebibytes },
  ] as const;
  return (
    <div class="stack slim">
      <Loaded query={usage}>
        {(samples) =>
          gauges.map(({ title, colour, field, scale, limit, format }) => {
            const values = samples.map((sample) => sample[field] / scale);
            const times = samples.map(({ at }) => Date.parse(at) / 1000);
            return (
              <Gauge
                key={title}
                title={title}
                value={format(values.at(-1) ?? 0)}
                unit={limit ? `of ${format(limit)}` : ""}
                times={times}
                format={format}
                series={[{ name: title, colour, values }]}
              />
            );
          })
        }
      </Loaded>
    </div>
  );
}
