import { useQueryClient } from "@tanstack/preact-query";
import { Camera, GitFork, Pause, Play, Trash2 } from "lucide-preact";
import type { VNode } from "preact";

import { to, useAddress } from "../address";
import { useAction } from "../api/action";
import { api, body, byId } from "../api/client";
import type { Session } from "../api/types";
import { bytes, plural } from "../format";
import { Store } from "../store";
import { Button } from "../ui/Button";
import { Ask, type Fields } from "../ui/Dialog";
import { Field } from "../ui/Fields";

interface Props {
  session: Session;
  /** Whether it stands in a row of a table. */
  small?: boolean;
}

/** The session that is being paused. Its views make no calls meanwhile, since one would resume it. */
export const pausing = new Store("");

const lost = ({ memory_kept, memory_reason }: Pick<Session, "memory_kept" | "memory_reason">): string =>
  memory_kept === false ? ` Only its files are kept${memory_reason ? `: ${memory_reason}` : ""}.` : "";

export function PauseOrResume({ session: { id, state }, small }: Props): VNode {
  const cache = useQueryClient();
  const paused = state === "paused";
  const action = useAction(async () => {
    if (!paused) pausing.set(id);
    try {
      const session = await body(
        paused ? api.POST("/v1/sessions/{id}/resume", byId(id)) : api.POST("/v1/sessions/{id}/pause", { ...byId(id), body: {} }),
      );
      await cache.cancelQueries({ queryKey: ["session", id] });
      cache.setQueryData(["session", id], session);
      await cache.refetchQueries({ queryKey: ["sessions"], type: "active" });
      return `The session is ${session.state}.${lost(session)}`;
    } finally {
      setTimeout(() => pausing.set("")); // The cache tells its readers on a timer too.
    }
  });
  const verb = paused ? "Resume" : "Pause";
  return (
    <Button
      icon={paused ? Play : Pause}
      busy={action.isPending}
      onClick={() => action.mutate()}
      {...(small && { kind: "quiet", label: `${verb} ${id}` })}
    >
      {!small && verb}
    </Button>
  );
}

export function ForkSession({ session: { id } }: Props): VNode {
  const { go } = useAddress();
  const fork = async (field: Fields): Promise<string> => {
    const { sessions } = await body(api.POST("/v1/sessions/{id}/fork", { ...byId(id), body: { count: Number(field("count")) } }));
    go(to(["sessions", id, "lineage"]));
    return `Made ${plural(sessions.length, "fork")}.${lost(sessions[0] ?? {})}`;
  };
  return (
    <Ask icon={GitFork} text="Fork" title="Fork this session" verb="Fork it" act={fork}>
      <p>Each fork is a session of its own, which starts as this one is now.</p>
      <Field label="How many">
        <input name="count" type="number" min={1} max={100} defaultValue="1" required />
      </Field>
    </Ask>
  );
}

export function SnapshotSession({ session: { id } }: Props): VNode {
  const { go } = useAddress();
  const take = async (field: Fields): Promise<string> => {
    const snapshot = await body(api.POST("/v1/sessions/{id}/snapshots", { ...byId(id), body: { name: field("name") || undefined } }));
    go(to(["sessions", id, "lineage"]));
    return `The snapshot added ${bytes(snapshot.stored_bytes)} to the store.${lost(snapshot)}`;
  };
  return (
    <Ask icon={Camera} text="Snapshot" title="Take a snapshot" verb="Take it" act={take}>
      <p>The session runs on. You can roll back to the snapshot, or start others from it.</p>
      <Field label="Name (optional)">
        <input name="name" maxLength={128} autocomplete="off" />
      </Field>
    </Ask>
  );
}

export function DeleteSession({ session: { id, tenant }, small }: Props): VNode {
  const { go } = useAddress();
  const remove = async (): Promise<string> => {
    await api.DELETE("/v1/sessions/{id}", byId(id));
    if (!small) go(to("sessions"));
    return "The session is deleted.";
  };
  return (
    <Ask
      icon={Trash2}
      {...(small ? { kind: "quiet", label: `Delete ${id}` } : { text: "Delete" })}
      title="Delete this session?"
      verb="Delete it"
      danger
      act={remove}
    >
      <p>
        <code>{id}</code>
        {tenant && ` of ${tenant}`} ends, with its processes and files. Its snapshots stay.
      </p>
    </Ask>
  );
}
