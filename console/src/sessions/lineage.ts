import type { Session, Snapshot } from "../api/types";

/** A session or a snapshot in a family. One that is neither has ended, and is known only as the origin of others. */
export interface Member {
  id: string;
  session?: Session;
  snapshot?: Snapshot;
  /** How it came from the member above it. */
  how?: "fork" | "started from it";
  depth: number;
}

/**
 * Sorts sessions and snapshots into families, each listed from its root down. A snapshot is beneath the session
 * of which it was taken, and a session beneath the one that it is a fork of, or else the snapshot that it started from.
 */
export function families(sessions: Session[], snapshots: Snapshot[]): Member[][] {
  const members = new Map<string, Member>();
  const parents = new Map<string, string>();
  const born = new Map([...sessions, ...snapshots].map(({ id, created_at }) => [id, Date.parse(created_at)]));
  const takenOf = new Map(snapshots.map(({ id, session }) => [id, session]));

  // A session that has ended, or was rolled back, has left its origin in its first snapshot.
  for (const snapshot of snapshots.toSorted((a, b) => born.get(b.id)! - born.get(a.id)!)) {
    const { id, session, parent } = snapshot;
    members.set(id, { id, snapshot, depth: 0 });
    if (!session) continue;
    parents.set(id, session);
    members.set(session, { id: session, depth: 0 });
    if (parent && takenOf.has(parent) && takenOf.get(parent) !== session) parents.set(session, parent);
  }
  for (const session of sessions) {
    const { id, forked_from, snapshot } = session;
    members.set(id, { id, session, depth: 0 });
    if (forked_from) parents.set(id, forked_from);
    else if (snapshot && takenOf.has(snapshot) && born.get(snapshot)! <= born.get(id)!) parents.set(id, snapshot);
  }
  for (const id of parents.values()) if (!members.has(id)) members.set(id, { id, depth: 0 });

  const children = Map.groupBy(
    [...members.keys()].sort((a, b) => (born.get(a) ?? 0) - (born.get(b) ?? 0)),
    (id) => parents.get(id),
  );
  const seen = new Set<string>();
  const descend = (root: string): Member[] => {
    const family: Member[] = [];
    for (const stack: [string, number][] = [[root, 0]]; stack.length > 0;) {
      const [id, depth] = stack.pop()!;
      if (seen.has(id)) continue;
      seen.add(id);
      const member = members.get(id)!;
      family.push({
        ...member,
        depth,
        how: member.snapshot || depth === 0 ? undefined : takenOf.has(parents.get(id)!) ? "started from it" : "fork",
      });
      for (const child of children.get(id)?.toReversed() ?? []) stack.push([child, depth + 1]);
    }
    return family;
  };
  // Rollbacks can close a ring, which has no root.
  return [...(children.get(undefined)?.toReversed() ?? []), ...members.keys()].map(descend).filter((family) => family.length > 0);
}
