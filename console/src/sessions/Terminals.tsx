import { useQuery, useQueryClient } from "@tanstack/preact-query";
import { Plug, Plus, SquareTerminal, X } from "lucide-preact";
import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { useAddress } from "../address";
import { useAction } from "../api/action";
import { api, body, byId } from "../api/client";
import type { Command, Session } from "../api/types";
import { Button } from "../ui/Button";
import { Card } from "../ui/Layout";
import { Empty, Loaded } from "../ui/States";
import { Table } from "../ui/Table";
import { Status } from "../ui/Values";
import { Terminal } from "../widgets";

const SHELL = ["/bin/sh", "-c", "command -v bash >/dev/null && exec bash -l; exec sh -l"];
const TAG = "console";

const nameOf = ({ tag, command }: Command): string => (tag === TAG ? "shell" : command.join(" ").slice(0, 300));

export function Terminals({ session: { id } }: { session: Session }): VNode {
  const address = useAddress();
  // It is not polled, since asking would keep the session from being idle.
  const commands = useQuery({
    queryKey: ["commands", id],
    queryFn: async () => (await body(api.GET("/v1/sessions/{id}/commands", byId(id)))).commands,
    refetchOnWindowFocus: false,
  });
  const open = useAction(async () => {
    const { pid } = await body(
      api.POST("/v1/sessions/{id}/commands", { ...byId(id), body: { command: SHELL, terminal: { rows: 24, cols: 80 }, tag: TAG } }),
    );
    await commands.refetch();
    address.set({ pid: String(pid) });
  });
  const opener = (kind?: "primary"): VNode => (
    <Button kind={kind} icon={Plus} busy={open.isPending} onClick={() => open.mutate()}>
      Open a shell
    </Button>
  );
  return (
    <Loaded query={commands}>
      {(all) => {
        const chosen = all.findLast(({ pid }) => String(pid) === address.get("pid"));
        return (
          <>
            {chosen ? (
              <Attached key={chosen.pid} session={id} command={chosen} />
            ) : (
              <div class="card">
                <Empty icon={SquareTerminal} title="No terminal is open" action={opener("primary")}>
                  A shell runs on after you leave this page, and keeps the session from being idle until it ends.
                </Empty>
              </div>
            )}
            {all.length > 0 && (
              <Card title="Commands" aside={chosen && opener()} flush>
                <Table
                  label="Commands"
                  rows={all.toReversed()}
                  id={({ pid }) => pid}
                  columns={[
                    {
                      title: "Process",
                      cell: ({ pid }) => (
                        <a class="mono" href={address.with({ pid: String(pid) })} aria-label={`Attach to process ${pid}`}>
                          {pid}
                        </a>
                      ),
                    },
                    { title: "State", cell: ({ exit }) => <Status of={exit ? "ended" : "running"} /> },
                    { title: "Command", kind: "wide", cell: (command) => <bdi class="mono">{nameOf(command)}</bdi> },
                    { title: "Exit", kind: "number", cell: ({ exit }) => exit && (exit.signal ?? String(exit.exit_code ?? 0)) },
                  ]}
                />
              </Card>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Attached({ session, command }: { session: string; command: Command }): VNode {
  const [ended, setEnded] = useState("");
  const [spoken, setSpoken] = useState(false);
  const [joins, setJoins] = useState(0);
  const path = { id: session, pid: command.pid };
  const end = useAction(
    async () =>
      void (await api.POST("/v1/sessions/{id}/commands/{pid}/signal", {
        params: { path },
        body: { signal: command.terminal ? "SIGHUP" : "SIGTERM" },
      })),
  );
  const cache = useQueryClient();
  const onEnd = (why: string, exited: boolean): void => {
    setEnded(why);
    void cache.invalidateQueries({ queryKey: [exited ? "commands" : "session", session] });
  };
  const rejoin = (): void => {
    setEnded("");
    setJoins(joins + 1);
  };
  return (
    <section class="console" aria-label="Terminal">
      <header>
        <bdi class="mono">{nameOf(command)}</bdi>
        <span role="status">{ended}</span>
        {!ended && (
          <span class="keys">
            <kbd>Shift</kbd> <kbd>Tab</kbd> leaves the terminal.
          </span>
        )}
        <label class="check">
          <input type="checkbox" checked={spoken} onChange={(event) => setSpoken(event.currentTarget.checked)} /> Screen reader
        </label>
        {!command.exit && (
          <Button kind="quiet" icon={ended ? Plug : X} busy={end.isPending} onClick={ended ? rejoin : () => end.mutate()}>
            {ended ? "Attach again" : "End it"}
          </Button>
        )}
      </header>
      <Terminal key={joins} session={session} command={command} spoken={spoken} onEnd={onEnd} />
    </section>
  );
}
