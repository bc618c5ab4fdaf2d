import { keepPreviousData, useQuery } from "@tanstack/preact-query";
import { SearchX } from "lucide-preact";
import type { VNode } from "preact";

import { to, useAddress } from "../address";
import { api, body } from "../api/client";
import { CALM_MS, OPERATORS, useSeesOthers } from "../api/queries";
import type { Limits, TenantUsage } from "../api/types";
import { bytes, count, duration } from "../format";
import { matches, SearchBox } from "../ui/Fields";
import { Card, Facts, Page, Tabs } from "../ui/Layout";
import { Empty, Loaded } from "../ui/States";
import { Meter } from "../ui/Values";

const PERIODS = [1, 7, 30];
const MOST_SHOWN = 60;
const DAY_MS = 86_400_000;
const MIB = 1 << 20;

const nameOf = (days: number): string => (days === 1 ? "Today" : `${days} days`);

export function Tenants(): VNode {
  const address = useAddress();
  const days = PERIODS.find((length) => String(length) === address.get("days")) ?? 30;
  const usage = useQuery({
    queryKey: ["usage", days],
    queryFn: () =>
      body(
        api.GET("/v1/usage", {
          params: { query: { since: new Date((Math.floor(Date.now() / DAY_MS) - days + 1) * DAY_MS).toISOString() } },
        }),
      ),
    placeholderData: keepPreviousData,
    refetchInterval: CALM_MS,
  });
  const periods = (
    <Tabs
      kind="segments"
      label="Period"
      current={nameOf(days)}
      links={PERIODS.map((length) => [nameOf(length), address.with({ days: String(length) })])}
    />
  );
  return (
    <Page title="Tenants" lead="What each has used, in days of UTC, and what it holds now against its quotas." actions={periods}>
      {useSeesOthers() && (
        <div class="filters" role="search">
          <SearchBox label="Search tenants" hint="A tenant's name" value={address.get("q")} onInput={(q) => address.set({ q })} />
        </div>
      )}
      <Loaded query={usage}>
        {({ tenants }) => {
          // The operators' own work comes last.
          const found = tenants
            .filter(({ tenant }) => matches(address.get("q"), [tenant]))
            .sort((a, b) => Number(a.tenant === OPERATORS) - Number(b.tenant === OPERATORS));
          return (
            <>
              {found.slice(0, MOST_SHOWN).map((tenant) => (
                <Tenant key={tenant.tenant} usage={tenant} />
              ))}
              {found.length > MOST_SHOWN && <p class="muted">Search to see the other {count(found.length - MOST_SHOWN)}.</p>}
              {found.length === 0 && <Empty icon={SearchX} title="No tenant matches" />}
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

function Tenant({ usage }: { usage: TenantUsage }): VNode {
  const { tenant, rules, running, sessions, paused_sessions } = usage;
  const store = rules?.max_store_mb && rules.max_store_mb * MIB;
  const totals = {
    Executions: count(usage.executions),
    "CPU time": duration(usage.cpu_ms),
    "Memory time": `${bytes((usage.memory_mb_ms * MIB) / 1000)} × s`,
    "Session time": duration(usage.session_ms),
    Stored: bytes(usage.stored_bytes),
  };
  const links = (
    <>
      {tenant === OPERATORS ? "The operators' own work" : !rules && "No longer in the policy"}
      <a href={to("executions", { tenant })}>Executions</a>
      <a href={to("sessions", { tenant })}>Sessions</a>
    </>
  );
  return (
    <Card title={tenant} class="tenant" aside={links}>
      <Facts of={totals} />
      <div class="meters">
        <Meter label="Running" used={running + sessions - paused_sessions} limit={rules?.max_running} format={count} />
        <Meter label="Queued" used={usage.queued} limit={rules?.max_queued} format={count} />
        <Meter label="Sessions" used={sessions} limit={rules?.max_sessions} format={count} />
        <Meter label="Results" used={usage.result_bytes} limit={store} format={bytes} />
        <Meter label="Snapshots and layers" used={usage.snapshot_bytes} limit={store} format={bytes} />
        <Meter label="Images" used={usage.images} limit={rules?.max_images} format={count} />
      </div>
      {rules && (
        <details>
          <summary>Its other rules</summary>
          <Facts
            of={{
              Root: rules.allow_root === undefined ? "on microvm only" : allowed(rules.allow_root),
              Builds: allowed(rules.allow_builds),
              "Public ports": allowed(rules.allow_public_ports),
              "Default tier": rules.default_tier,
              "Weakest tier": rules.minimum_tier,
              Images: rules.images?.join(", "),
              Networks: rules.networks?.join(", "),
              "Session's life": rules.max_session_lifetime_ms ? `at most ${duration(rules.max_session_lifetime_ms)}` : undefined,
              Ceilings: listed(rules.max_limits),
              Defaults: listed(rules.default_limits),
            }}
          />
        </details>
      )}
    </Card>
  );
}

const allowed = (yes?: boolean): string => (yes ? "allowed" : "not allowed");

const listed = (limits: Limits = {}): string =>
  Object.entries(limits)
    .map(([name, value]) => `${name} ${count(value)}`)
    .join(", ");
