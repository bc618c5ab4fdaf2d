import { Camera, SearchX } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";

import { to, useAddress } from "../address";
import { useSessions, useSnapshots } from "../api/queries";
import type { Session } from "../api/types";
import { TenantFilter } from "../executions/Filters";
import { matches, SearchBox } from "../ui/Fields";
import { Card } from "../ui/Layout";
import { Empty, Loaded } from "../ui/States";
import { families, type Member } from "./lineage";
import { SessionLists } from "./Sessions";
import { Tree } from "./Tree";

function Families({ children }: { children: (all: Member[][]) => ComponentChildren }): VNode {
  const [sessions, snapshots] = [useSessions(), useSnapshots()];
  return <Loaded query={sessions}>{(live) => <Loaded query={snapshots}>{(saved) => children(families(live, saved))}</Loaded>}</Loaded>;
}

export function Snapshots(): VNode {
  const address = useAddress();
  const [words, tenant] = [address.get("q"), address.get("tenant")];
  const wanted = ({ snapshot: s }: Member): boolean =>
    s !== undefined && (!tenant || !s.tenant || s.tenant === tenant) && matches(words, [s.id, s.name, s.session, s.image, s.tenant]);
  return (
    <SessionLists current="Snapshots">
      <div class="filters" role="search">
        <SearchBox label="Search snapshots" hint="A name, an id or a session" value={words} onInput={(q) => address.set({ q })} />
        <TenantFilter />
      </div>
      <div class="card">
        <Families>
          {(all) => {
            const found = all.filter((family) => family.some(wanted)).flat();
            if (found.length > 0) return <Tree members={found} />;
            return words || tenant ? (
              <Empty icon={SearchX} title="No snapshot matches" action={<a href={to("snapshots")}>Clear the filters</a>} />
            ) : (
              <Empty icon={Camera} title="No snapshots">
                Open a session and take one. It then appears here, with all that started from it.
              </Empty>
            );
          }}
        </Families>
      </div>
    </SessionLists>
  );
}

export function SessionLineage({ session }: { session: Session }): VNode {
  return (
    <Card title="Snapshots and forks" flush>
      <Families>
        {(all) => {
          const family = all.find((members) => members.some(({ id }) => id === session.id)) ?? [];
          if (family.length > 1) return <Tree members={family} current={session} />;
          return (
            <Empty icon={Camera} title="It has no snapshots or forks yet">
              Take a snapshot to come back to, or fork it to try several things at once.
            </Empty>
          );
        }}
      </Families>
    </Card>
  );
}
