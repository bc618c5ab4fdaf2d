import { useRef, useState } from "preact/hooks";

import type { StreamEvent } from "../api/types";
import { append, type Piece } from "./pieces";

const REDRAW_MS = 60;

export interface LivePieces {
  pieces: Piece[];
  /** Starts afresh, and returns what takes the events of one stream. */
  begin: () => (event: StreamEvent) => void;
}

/** Gathers a stream's output, and redraws at a pace that does not depend on the program's. */
export function useLivePieces(): LivePieces {
  const pieces = useRef<Piece[]>([]);
  const [, redraw] = useState({});
  const begin: LivePieces["begin"] = () => {
    const own: Piece[] = (pieces.current = []);
    let [attempt, waiting] = [1, false];
    return (event) => {
      if (event.attempt && event.attempt > attempt) [attempt, own.length] = [event.attempt, 0];
      append(own, event);
      if (waiting) return;
      waiting = true;
      setTimeout(() => {
        waiting = false;
        redraw({});
      }, REDRAW_MS);
    };
  };
  return { pieces: pieces.current, begin };
}
