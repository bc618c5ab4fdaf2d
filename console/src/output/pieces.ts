import type { Outcome, Output, StreamEvent } from "../api/types";

/** A run of text on one stream, or one rich output. */
export type Piece = { type: "stdout" | "stderr"; text: string } | { type: "output"; output: Output };

// Past this, text joins the latest piece of its stream, so that a program cannot flood the page with elements.
const MOST_IN_ORDER = 40;

export function append(pieces: Piece[], { type, text = "", output }: StreamEvent): void {
  if (type === "output" && output) pieces.push({ type, output });
  if (type !== "stdout" && type !== "stderr") return;
  const last = pieces.length < MOST_IN_ORDER ? pieces.at(-1) : pieces.findLast((piece) => piece.type === type);
  if (last?.type === type) last.text += text;
  else pieces.push({ type, text });
}

/** The pieces of an outcome: in the order in which they were `seen`, if none was missed. */
export function piecesOf({ stdout, stderr, outputs = [] }: Outcome, seen: Piece[] = []): Piece[] {
  const textOf = (type: string): string => seen.map((piece) => (piece.type === type && "text" in piece ? piece.text : "")).join("");
  if (textOf("stdout") === stdout && textOf("stderr") === stderr && seen.filter(({ type }) => type === "output").length === outputs.length)
    return seen;
  const texts: Piece[] = [];
  if (stdout) texts.push({ type: "stdout", text: stdout });
  if (stderr) texts.push({ type: "stderr", text: stderr });
  return [...texts, ...outputs.map((output) => ({ type: "output" as const, output }))];
}
