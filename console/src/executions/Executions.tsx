import { keepPreviousData, useQuery } from "@tanstack/preact-query";
import { ChevronRight, ChevronsLeft, ListChecks, SearchX } from "lucide-preact";
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { to, useAddress } from "../address";
import { api, body } from "../api/client";
import { BRISK_MS, CALM_MS, isUnderWay, useSeesOthers } from "../api/queries";
import type { Execution } from "../api/types";
import { count, duration, plural } from "../format";
import { matches } from "../ui/Fields";
import { Page } from "../ui/Layout";
import { Empty, Loaded } from "../ui/States";
import { Table } from "../ui/Table";
import { IdLink, labelsOf, pairsOf, Status, Time } from "../ui/Values";
import { Cancel } from "./Cancel";
import { Filters } from "./Filters";

const PAGE = 50;
// The fleet does not search by words, so the console sifts its largest page.
const SIFTED_PAGE = 1000;

export function Executions(): VNode {
  const address = useAddress();
  const given = (name: string): string | undefined => address.get(name) || undefined;
  const [words, cursor] = [address.get("q"), given("cursor")];
  const filters = {
    tenant: given("tenant"),
    session: given("session"),
    since: given("since"),
    until: given("until"),
    label: address.all("label"),
    status: address.all("status"),
  };
  const query = { ...filters, cursor, limit: words ? SIFTED_PAGE : PAGE };
  // New rows must not move one away from under the pointer, or push out one that has the focus.
  const [held, setHeld] = useState(false);
  const page = useQuery({
    queryKey: ["executions", query],
    queryFn: ({ signal }) => body(api.GET("/v1/executions", { params: { query }, signal })),
    placeholderData: keepPreviousData,
    refetchInterval: !held && (words || cursor ? CALM_MS : BRISK_MS),
  });
  const narrowed = Boolean(words || cursor) || Object.values(filters).some((value) => value?.length);
  const list = useRef<HTMLDivElement>(null);
  const hold = (): void => setHeld(Boolean(list.current?.querySelector("tbody:hover, tbody:focus-within")));
  useEffect(hold, [page.data]);

  return (
    <Page title="Executions" lead="Jobs and cells, newest first, for as long as their results are kept.">
      <Filters />
      <div
        ref={list}
        class="card"
        aria-busy={page.isPlaceholderData}
        onPointerMove={hold}
        onPointerLeave={hold}
        onFocusIn={hold}
        onFocusOut={hold}
      >
        <Loaded query={page}>
          {({ executions, next }) => {
            const found = executions.filter((e) =>
              matches(words, [
                e.id,
                e.tenant,
                e.status,
                e.exception,
                e.reason,
                e.language,
                e.image,
                e.worker,
                e.trace_id,
                ...pairsOf(e.labels),
              ]),
            );
            return (
              <>
                {found.length > 0 ? <Rows executions={found} /> : <Nothing narrowed={narrowed} />}
                {executions.length > 0 && (
                  <footer>
                    <span>
                      {words && `${count(found.length)} found in `}
                      {plural(executions.length, "execution")}
                      {held && " · updates wait while you are in the list"}
                    </span>
                    {cursor && (
                      <a class="button" href={address.with({ cursor: undefined })}>
                        <ChevronsLeft /> Newest
                      </a>
                    )}
                    {next && (
                      <a class="button" href={address.with({ cursor: next })} onClick={() => scrollTo(0, 0)}>
                        Older <ChevronRight />
                      </a>
                    )}
                  </footer>
                )}
              </>
            );
          }}
        </Loaded>
      </div>
    </Page>
  );
}

function Nothing({ narrowed }: { narrowed: boolean }): VNode {
  return narrowed ? (
    <Empty icon={SearchX} title="No execution matches" action={<a href={to("executions")}>Clear the filters</a>} />
  ) : (
    <Empty icon={ListChecks} title="Nothing has run yet" action={<a href={to("")}>Run something in the playground</a>}>
      Each job and cell appears here as soon as the fleet accepts it.
    </Empty>
  );
}

function ending({ exception, reason, signal, exit_code, cases, passed = 0, status }: Execution): string | undefined {
  if (cases && !isUnderWay(status)) return `${passed} of ${plural(cases, "case")} passed`;
  return exception ?? reason ?? signal ?? (exit_code ? `exit code ${exit_code}` : undefined);
}

function Rows({ executions }: { executions: Execution[] }): VNode {
  const address = useAddress();
  const about = (execution: Execution): VNode | undefined => {
    const end = ending(execution);
    const labels = labelsOf(execution.labels, (label) => address.with({ label, cursor: undefined }));
    return end || labels ? (
      <span class="about">
        {end && <bdi title={end}>{end}</bdi>}
        {labels}
      </span>
    ) : undefined;
  };
  return (
    <Table
      label="Executions"
      rows={executions}
      id={({ id }) => id}
      columns={[
        { title: "Id", cell: ({ id }) => <IdLink view="executions" id={id} /> },
        { title: "Status", cell: ({ status }) => <Status of={status} /> },
        useSeesOthers() && { title: "Tenant", evident: true, cell: ({ tenant }) => tenant },
        { title: "Program", evident: true, cell: ({ language = "command", session }) => (session ? `${language} cell` : language) },
        { title: "About", kind: "wide", cell: about },
        { title: "Took", evident: true, kind: "number", cell: ({ duration_ms }) => duration_ms !== undefined && duration(duration_ms) },
        { title: "When", evident: true, kind: "number", cell: ({ created_at }) => <Time at={created_at} /> },
        { title: "Actions", kind: "actions", cell: ({ id, status }) => isUnderWay(status) && <Cancel id={id} small /> },
      ]}
    />
  );
}
