import Anser from "anser";
import { Download } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useMemo, useState } from "preact/hooks";

import { count } from "../format";
import { Button } from "../ui/Button";
import { save } from "../ui/save";

// How much of each end of a long text is laid out at first.
const LINES = 150;
const CHARACTERS = 15_000;

/** Returns the two ends of a text, or all of it as the first. */
function ends(text: string, times: number): [head: string, tail: string] {
  const head = text
    .slice(0, CHARACTERS * times)
    .split("\n", LINES * times)
    .join("\n");
  const tail = text
    .slice(Math.max(head.length, text.length - CHARACTERS * times))
    .split("\n")
    .slice(-LINES * times)
    .join("\n");
  return head.length + tail.length >= text.length - 1 ? [text, ""] : [head, tail];
}

/** Keeps a terminal's colours, and none of its other commands. */
function coloured(text: string): ComponentChildren {
  const plain = text.replace(/\r\n?/g, "\n");
  if (!plain.includes("\x1b[")) return plain;
  return Anser.ansiToJson(plain, { use_classes: true, remove_empty: true }).map(({ content, fg, decorations }) => {
    const hue = /red|green|yellow|blue|magenta|cyan/.exec(fg)?.[0];
    return <span class={`${hue ? `ansi-${hue}` : ""} ${decorations.includes("bold") ? "bold" : ""}`}>{content}</span>;
  });
}

/** What a program printed, as text, however long it is. `name` is that of the file if it is saved. */
export function Text({ text, name, class: kind = "" }: { text: string; name: string; class?: string }): VNode {
  const [times, setTimes] = useState(1);
  const [head, tail, hidden] = useMemo(() => {
    const [first, last] = ends(text, times);
    return [coloured(first), coloured(last), text.length - first.length - last.length] as const;
  }, [text, times]);
  return (
    <div class={`text ${kind}`}>
      <pre>{head}</pre>
      {hidden > 0 && (
        <>
          <div class="gap">
            {count(hidden)} characters are not shown
            {times < 64 && <Button onClick={() => setTimes(times * 4)}>Show more</Button>}
            <Button icon={Download} onClick={() => save(name, text)}>
              Save all
            </Button>
          </div>
          <pre>{tail}</pre>
        </>
      )}
    </div>
  );
}
