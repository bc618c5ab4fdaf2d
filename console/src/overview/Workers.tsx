import { DoorClosed, DoorOpen, Waves } from "lucide-preact";
import type { VNode } from "preact";

import { useAction } from "../api/action";
import { api } from "../api/client";
import { useCaller } from "../api/queries";
import type { Worker } from "../api/types";
import { bytes, plural } from "../format";
import { Button } from "../ui/Button";
import { Ask } from "../ui/Dialog";
import { Card } from "../ui/Layout";
import { Status } from "../ui/Values";

const MOST_TILES = 64;

export function Workers({ workers }: { workers: Worker[] }): VNode | null {
  if (workers.length === 0) return null;
  return (
    <Card title="Workers" flush>
      <ul class="workers">
        {workers.map((worker) => (
          <Row key={worker.name} worker={worker} />
        ))}
      </ul>
    </Card>
  );
}

function Row({ worker }: { worker: Worker }): VNode {
  const { name, version, slots, running, sessions, pools, catalogue = [], cordoned, draining } = worker;
  const tiles = Math.min(slots, MOST_TILES);
  return (
    <li aria-label={name}>
      <div>
        <div class="row">
          <h3>{name}</h3>
          <Status of={draining ? "draining" : cordoned ? "cordoned" : "ready"} />
        </div>
        <p class="muted">{version}</p>
      </div>
      <div>
        <div class="slots" aria-hidden>
          {Array.from({ length: tiles }, (_, i) => (
            <i class={i < (running * tiles) / slots ? "taken" : ""} />
          ))}
        </div>
        <p class="muted">{`${running} of ${plural(slots, "slot")} busy, ${plural(sessions, "session")}`}</p>
      </div>
      <ul class="pools" aria-label="Pools">
        {pools.map(({ tier, image = "host", isolation, warm, problem }) => (
          <Pool name={`${tier} · ${image}`} state={`${warm} warm, ${isolation}`} problem={problem} />
        ))}
        {catalogue.map(({ tier, warm, loaded, cache_bytes, problem }) => (
          <Pool name={`${tier} · catalogue`} state={`${warm} warm, ${plural(loaded, "image")}, ${bytes(cache_bytes)}`} problem={problem} />
        ))}
      </ul>
      {useCaller().operator && <Steering worker={worker} />}
    </li>
  );
}

function Pool({ name, state, problem }: { name: string; state: string; problem?: string }): VNode {
  return (
    <li>
      <span>{name}</span>
      <span class={problem ? "ink bad" : "muted"}>{problem ?? state}</span>
    </li>
  );
}

function Steering({ worker: { name, cordoned } }: { worker: Worker }): VNode {
  const params = { path: { name } };
  const toggle = useAction(async () => {
    await api.POST(cordoned ? "/v1/workers/{name}/uncordon" : "/v1/workers/{name}/cordon", { params });
    return cordoned ? `${name} takes work again.` : `${name} takes no new work.`;
  });
  const drain = async (): Promise<string> => {
    await api.POST("/v1/workers/{name}/drain", { params });
    return `${name} is draining.`;
  };
  return (
    <div class="row end">
      <Button icon={cordoned ? DoorOpen : DoorClosed} busy={toggle.isPending} onClick={() => toggle.mutate()}>
        {cordoned ? "Uncordon" : "Cordon"}
      </Button>
      <Ask icon={Waves} text="Drain" title={`Drain ${name}?`} verb="Drain it" act={drain}>
        <p>
          It takes no new work, finishes its jobs, and moves its sessions to other workers. A session for which none has room stays paused.
          Uncordon undoes this.
        </p>
      </Ask>
    </div>
  );
}
