import type { VNode } from "preact";

import { useAddress } from "../address";
import type { Outcome } from "../api/types";
import { bytes, duration } from "../format";
import { Text } from "../output/Text";
import { Scroller, Transcript } from "../output/Transcript";
import { Card, Facts } from "../ui/Layout";
import { Table } from "../ui/Table";
import { Status, toneOf } from "../ui/Values";
import { meaningOf } from "./Verdict";

/** Every case as a tile, and one of them in full: at first, the first that failed. */
export function Cases({ cases }: { cases: Outcome[] }): VNode {
  const address = useAddress();
  const asked = Number(address.get("case")) - 1;
  const index = cases[asked]
    ? asked
    : Math.max(
        cases.findIndex(({ status }) => status !== "ok"),
        0,
      );
  const chosen = cases[index]!;
  const { usage, difference, checker } = chosen;
  return (
    <Card title="Cases" aside={`${cases.filter(({ status }) => status === "ok").length} of ${cases.length} passed`}>
      <div class="stack">
        <nav class="tiles" aria-label="Cases of the job">
          {cases.map(({ status }, i) => (
            <a
              key={i}
              class={toneOf(status)}
              href={address.with({ case: String(i + 1) })}
              aria-label={`Case ${i + 1}: ${status}`}
              title={status}
              aria-current={i === index}
            >
              {i + 1}
            </a>
          ))}
        </nav>
        <div class="row">
          <h3>Case {index + 1}</h3>
          <Status of={chosen.status} />
          <span class="muted">{meaningOf(chosen)}</span>
          {usage && <span class="muted push">{`${duration(usage.wall_ms)} · ${bytes(usage.peak_memory_bytes)}`}</span>}
        </div>
        {difference && (
          <Facts
            of={{
              "Differs at": `line ${difference.line}`,
              Expected: <code>{difference.expected}</code>,
              Got: <code>{difference.got}</code>,
            }}
          />
        )}
        {chosen.status !== "skipped" && (
          <Scroller key={index} label={`Output of case ${index + 1}`}>
            <Transcript outcome={chosen} />
          </Scroller>
        )}
        {checker && (
          <>
            <h3>The checker said</h3>
            <Transcript key={`checker ${index}`} outcome={checker} />
          </>
        )}
      </div>
    </Card>
  );
}

export function Tests({ tests }: { tests: NonNullable<Outcome["tests"]> }): VNode {
  return (
    <Table
      label="Tests"
      rows={tests.map((test, index) => ({ ...test, index }))}
      id={({ index }) => index}
      columns={[
        { title: "Test", cell: ({ name }) => <bdi class="mono">{name}</bdi> },
        { title: "Status", cell: ({ status }) => <Status of={status} /> },
        { title: "Message", kind: "wide", cell: ({ message }) => message && <Text name="message.txt" text={message} /> },
        { title: "Took", kind: "number", cell: ({ wall_ms }) => duration(wall_ms) },
      ]}
    />
  );
}
