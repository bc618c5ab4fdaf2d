import { Download } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

import type { Outcome } from "../api/types";
import { bytes, count, fromBase64 } from "../format";
import { Button } from "../ui/Button";
import { save } from "../ui/save";
import { Notice } from "../ui/States";
import { piecesOf, type Piece } from "./pieces";
import { Rich } from "./Rich";
import { Text } from "./Text";

const AT_A_TIME = 50;

/** What a program showed: the pieces `seen` so far, and once it has ended, its `outcome`. */
export function Transcript({ outcome, seen }: { outcome?: Outcome; seen?: Piece[] }): VNode {
  const [shown, setShown] = useState(AT_A_TIME);
  const pieces = useMemo(() => outcome && piecesOf(outcome, seen), [outcome, seen]) ?? seen ?? [];
  const { exception, files = [], stderr = "", stdout_dropped_bytes = 0, stderr_dropped_bytes = 0 } = outcome ?? {};
  const dropped = stdout_dropped_bytes + stderr_dropped_bytes;
  return (
    <div class="transcript">
      {pieces
        .slice(0, shown)
        .map((piece) =>
          piece.type === "output" ? (
            <Rich output={piece.output} />
          ) : (
            <Text class={piece.type} name={`${piece.type}.txt`} text={piece.text} />
          ),
        )}
      {pieces.length > shown && (
        <Button onClick={() => setShown(shown + AT_A_TIME)}>Show more of the other {count(pieces.length - shown)} outputs</Button>
      )}
      {exception && !stderr.includes(exception.traceback.trim()) && <Text class="stderr" name="traceback.txt" text={exception.traceback} />}
      {outcome && pieces.length === 0 && !exception && <p class="muted">It printed nothing.</p>}
      {dropped > 0 && (
        <Notice tone="info">The fleet kept the start and the end of the output, and dropped {bytes(dropped)} between them.</Notice>
      )}
      {files.length > 0 && (
        <div class="row">
          {files.slice(0, shown).map(({ path, base64 }) => (
            <Button key={path} icon={Download} onClick={() => save(path, fromBase64(base64))}>
              <bdi class="mono">{path}</bdi>
            </Button>
          ))}
          {files.length > shown && (
            <Button onClick={() => setShown(shown * 4)}>Show more of the other {count(files.length - shown)} files</Button>
          )}
        </div>
      )}
    </div>
  );
}

/** A box that scrolls. While `following`, it stays at its end unless the reader has left that. */
export function Scroller({ label, following, children }: { label: string; following?: boolean; children: ComponentChildren }): VNode {
  const box = useRef<HTMLDivElement>(null);
  const atEnd = useRef(true);
  useLayoutEffect(() => {
    if (following && atEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  const note = ({ currentTarget }: Event): void => {
    const { scrollHeight, scrollTop, clientHeight } = currentTarget as HTMLElement;
    atEnd.current = scrollHeight - scrollTop - clientHeight < 40;
  };
  return (
    <div ref={box} class="scroller" role="group" aria-label={label} tabIndex={0} onScroll={note}>
      {children}
    </div>
  );
}
