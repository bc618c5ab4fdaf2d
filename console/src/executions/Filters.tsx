import { X } from "lucide-preact";
import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

import { to, useAddress, type Query } from "../address";
import { viewOfId } from "../api/ids";
import { useSeesOthers, useTenantNames } from "../api/queries";
import { verdicts } from "../overview/verdicts";
import { SearchBox, Select, type Option } from "../ui/Fields";

const statuses: Option[] = [
  ["", "any"],
  ["queued,running", "under way"],
  [verdicts.flatMap((verdict) => (verdict.failure ? verdict.statuses : [])).join(), "any failure"],
  ...["queued", "running", ...verdicts.flatMap((verdict) => verdict.statuses)].map((status): Option => [status, status.replace("_", " ")]),
];

const periods: Option[] = [
  ["", "any time"],
  ["5m", "last 5 minutes"],
  ["1h", "last hour"],
  ["6h", "last 6 hours"],
  ["24h", "last 24 hours"],
];

export function TenantFilter(): VNode | null {
  const address = useAddress();
  const names = useTenantNames();
  if (!useSeesOthers()) return null;
  return (
    <Select
      label="Tenant"
      options={[["", "all"], ...names]}
      value={address.get("tenant")}
      onChange={(tenant) => address.set({ tenant, cursor: undefined })}
    />
  );
}

export function Filters(): VNode {
  const address = useAddress();
  const [text, labels] = [address.get("q"), address.all("label")];
  const [typed, setTyped] = useState(text);
  useLayoutEffect(() => setTyped(text), [text]);
  const filtered = (changes: Query): string => address.with({ ...changes, cursor: undefined });

  function search(): void {
    const wanted = typed.trim();
    const view = viewOfId(wanted);
    if (view === "executions") return address.go(to([view, wanted]));
    if (!view && !/^[^=]+=/.test(wanted)) return address.go(filtered({ q: wanted }));
    setTyped(text);
    address.go(filtered(view ? { session: wanted } : { label: [...new Set([...labels, wanted])] }));
  }
  function type(value: string): void {
    setTyped(value);
    if (!value && text) address.set({ q: undefined, cursor: undefined });
  }

  const chips = [
    ...labels.map((label) => ({ name: label, without: { label: labels.filter((other) => other !== label) } })),
    ...["session", "until"].filter(address.get).map((name) => ({ name: `${name}: ${address.get(name)}`, without: { [name]: undefined } })),
  ];
  return (
    <form
      class="filters"
      role="search"
      onSubmit={(event) => {
        event.preventDefault();
        search();
      }}
    >
      <SearchBox label="Search executions" hint="An id, KEY=VALUE or words, then Enter" value={typed} onInput={type} />
      <Select
        label="Status"
        options={statuses}
        value={address.get("status")}
        onChange={(status) => address.set({ status, cursor: undefined })}
      />
      <TenantFilter />
      <Select label="Time" options={periods} value={address.get("since")} onChange={(since) => address.set({ since, cursor: undefined })} />
      {chips.length > 0 && (
        <div class="chips">
          {chips.map(({ name, without }) => (
            <a key={name} class="chip active" href={filtered(without)} aria-label={`Remove the filter ${name}`}>
              <bdi>{name}</bdi> <X />
            </a>
          ))}
        </div>
      )}
    </form>
  );
}
