import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";

import { count } from "../format";
import { Button } from "./Button";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** `wide` takes the spare room. The title of `actions` is not shown. */
  kind?: "number" | "wide" | "actions";
  /** Whether its values need no title beside them in a card. */
  evident?: true;
}

interface Props<Row> {
  label: string;
  rows: Row[];
  id: (row: Row) => string | number;
  columns: (Column<Row> | false)[];
}

const ROWS_AT_A_TIME = 100;

/** On a narrow screen each row is a card. A click on a row follows the link in its first cell. */
export function Table<Row>({ label, rows, id, columns }: Props<Row>): VNode {
  const [shown, setShown] = useState(ROWS_AT_A_TIME);
  const present = columns.filter((column) => column !== false);
  return (
    <div class="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {present.map(({ title, kind }) => (
              <th key={title} scope="col" class={kind}>
                <span class={kind === "actions" ? "unseen" : ""}>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, shown).map((row) => (
            <tr key={id(row)} onClick={followFirstLink}>
              {present.map(({ title, kind, cell, evident }) => (
                <td key={title} class={kind} data-title={evident ? undefined : title}>
                  {cell(row) || null}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > shown && (
        <footer>
          {count(shown)} of {count(rows.length)}
          <Button onClick={() => setShown(shown + 5 * ROWS_AT_A_TIME)}>Show more</Button>
        </footer>
      )}
    </div>
  );
}

function followFirstLink({ target, currentTarget }: MouseEvent): void {
  if ((target as Element).closest("a, button, dialog") || getSelection()?.toString()) return;
  (currentTarget as Element).querySelector<HTMLElement>("td:first-child a")?.click();
}
