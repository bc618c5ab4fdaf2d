import type { Terminal } from "@xterm/xterm";

import { api, body } from "../api/client";
import type { Command } from "../api/types";
import { fromBase64, toBase64 } from "../format";

export interface Attachment {
  session: string;
  command: Command;
  /** Says why there is no more to read. */
  onEnd: (why: string, exited: boolean) => void;
}

const WAIT_MS = 25_000;
const MOST_INPUT = 64 << 10;

/** Joins a terminal to a command, until it ends or the signal is aborted. It repeats no call, since any would resume a session that was paused. */
export function attach(terminal: Terminal, { session, command, onEnd }: Attachment, signal: AbortSignal): void {
  const path = { id: session, pid: command.pid };
  const fail = (error: Error): void => void (signal.aborted || onEnd(error.message, false));
  let replaying = true;

  async function read(): Promise<void> {
    for (let from: string | undefined; ; replaying = false) {
      while (document.hidden)
        await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
      const query = { from, wait_ms: replaying ? 0 : WAIT_MS };
      const part = await body(api.GET("/v1/sessions/{id}/commands/{pid}/output", { params: { path, query }, signal }));
      if (part.missed) terminal.writeln("\r\n[Some output is gone.]");
      for (const { base64, text = "" } of part.events) terminal.write(base64 ? fromBase64(base64) : text);
      await new Promise<void>((resolve) => terminal.write("", resolve)); // A flood waits in the sandbox, and not here.
      if (part.exit)
        return onEnd(part.exit.signal ? `It was ended by ${part.exit.signal}.` : `It exited with ${part.exit.exit_code ?? 0}.`, true);
      from = part.next;
    }
  }

  // One call at a time keeps the keys in order.
  let unsent: number[] = [];
  let calls = Promise.resolve();
  const enqueue = (call: () => Promise<unknown>): void => void (calls = calls.then(call).then(() => {}, fail));
  async function flush(): Promise<void> {
    while (unsent.length > 0) {
      const base64 = toBase64(Uint8Array.from(unsent.splice(0, MOST_INPUT)));
      await api.POST("/v1/sessions/{id}/commands/{pid}/input", { params: { path }, body: { base64 }, signal });
    }
  }
  function send(data: Uint8Array): void {
    unsent = unsent.concat(Array.from(data));
    enqueue(flush);
  }
  function resize(): void {
    enqueue(() =>
      api.POST("/v1/sessions/{id}/commands/{pid}/resize", { params: { path }, body: { rows: terminal.rows, cols: terminal.cols }, signal }),
    );
  }

  if (command.terminal && !command.exit) {
    // The terminal answers the questions in old output too, and no program waits for those answers.
    terminal.onData((text) => (replaying && text.startsWith("\x1b")) || send(new TextEncoder().encode(text)));
    terminal.onBinary((text) => send(Uint8Array.from(text, (character) => character.charCodeAt(0))));
    terminal.onResize(resize);
    resize();
  }
  read().catch(fail);
}
