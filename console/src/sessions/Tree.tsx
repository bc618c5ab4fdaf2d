import { Camera, GitFork, History, Play, SquareTerminal, Trash2 } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { to, useAddress } from "../address";
import { useAction } from "../api/action";
import { api, body, byId } from "../api/client";
import { useCaller, useSeesOthers } from "../api/queries";
import type { Session, Snapshot } from "../api/types";
import { bytes, count, shortId } from "../format";
import { Button, CopyButton, IconButton } from "../ui/Button";
import { Ask } from "../ui/Dialog";
import { IdLink, Status, Time } from "../ui/Values";
import type { Member } from "./lineage";

const AT_A_TIME = 200;
const DEEPEST = 8;

/** For each member, the line to draw at each level to its left. */
function branches(members: Member[]): string[][] {
  let goesOn: boolean[] = [];
  const lines = members.toReversed().map((member) => {
    const depth = Math.min(member.depth, DEEPEST);
    const own = Array.from({ length: depth }, (_, level) => `${goesOn[level] ? "through" : ""} ${level === depth - 1 ? "turn" : ""}`);
    goesOn = own.map((_, level) => level === depth - 1 || Boolean(goesOn[level]));
    return own;
  });
  return lines.reverse();
}

/** Families of sessions and snapshots. The `current` session can be rolled back to any of the snapshots. */
export function Tree({ members, current }: { members: Member[]; current?: Session }): VNode {
  const [shown, setShown] = useState(AT_A_TIME);
  const lines = branches(members);
  const seesOthers = useSeesOthers();
  return (
    <>
      <ul class="tree" aria-label="Lineage">
        {members.slice(0, shown).map(({ id, session, snapshot, how, depth }, i) => {
          const Icon = snapshot ? Camera : how === "fork" ? GitFork : SquareTerminal;
          const owner = depth === 0 && seesOthers && (session ?? snapshot ?? members[i + 1]?.snapshot)?.tenant;
          return (
            <li key={id} aria-level={depth + 1} aria-current={id === current?.id} class={depth ? "" : "root"}>
              {lines[i]!.map((line) => (
                <i class={line} />
              ))}
              <span class={`node ${snapshot ? "saved" : ""} ${(members[i + 1]?.depth ?? 0) > depth ? "parent" : ""}`}>
                <Icon />
              </span>
              {snapshot ? (
                <Saved snapshot={snapshot} current={current} />
              ) : (
                <div class="row">
                  {session ? <IdLink view="sessions" id={id} /> : <span class="mono muted">{shortId(id)}</span>}
                  <Status of={session?.state ?? "ended"} />
                  <span class="muted">{[owner, how, id === current?.id && "this session"].filter(Boolean).join(" · ")}</span>
                </div>
              )}
            </li>
          );
        })}
      </ul>
      {members.length > shown && (
        <footer>
          {count(shown)} of {count(members.length)}
          <Button onClick={() => setShown(shown + AT_A_TIME)}>Show more</Button>
        </footer>
      )}
    </>
  );
}

function Saved({ snapshot, current }: { snapshot: Snapshot; current?: Session }): VNode {
  const { id, tenant, memory_kept, stored_bytes, created_at } = snapshot;
  const name = snapshot.name ?? shortId(id);
  const { go } = useAddress();
  const caller = useCaller();
  const start = useAction(async () => go(to(["sessions", (await body(api.POST("/v1/sessions", { body: { snapshot: id } }))).id])));
  const rollBack = async (): Promise<string> => {
    await api.POST("/v1/sessions/{id}/rollback", { ...byId(current!.id), body: { snapshot: id } });
    return `The session is back at ${name}.`;
  };
  const remove = async (): Promise<string> => {
    await api.DELETE("/v1/snapshots/{id}", byId(id));
    return "The snapshot is deleted.";
  };
  return (
    <div class="row">
      <b title={id}>
        <bdi>{name}</bdi>
      </b>
      <span class="muted">
        {memory_kept ? "files and memory" : "files"} · {bytes(stored_bytes)} · <Time at={created_at} />
      </span>
      <span class="push tools">
        <CopyButton text={id} label={`Copy the id of ${name}`} />
        {(tenant ?? caller.tenant) === caller.tenant && (
          <IconButton icon={Play} label={`Start a session from ${name}`} busy={start.isPending} onClick={() => start.mutate()} />
        )}
        {current && (
          <Ask
            kind="quiet"
            icon={History}
            label={`Roll back to ${name}`}
            title="Roll the session back?"
            verb="Roll it back"
            danger
            act={rollBack}
          >
            <p>All that runs in it ends, and what it has changed since “{name}” is lost.</p>
          </Ask>
        )}
        <Ask kind="quiet" icon={Trash2} label={`Delete ${name}`} title="Delete this snapshot?" verb="Delete it" danger act={remove}>
          <p>Nothing can start from “{name}” again. Sessions that did so go on.</p>
        </Ask>
      </span>
    </div>
  );
}
