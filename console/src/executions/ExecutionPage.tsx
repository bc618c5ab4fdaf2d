import { useQuery } from "@tanstack/preact-query";
import { Hourglass, Play } from "lucide-preact";
import type { VNode } from "preact";

import { to, useAddress } from "../address";
import { api, body, byId } from "../api/client";
import { BRISK_MS, isUnderWay, useSeesOthers } from "../api/queries";
import type { ExecutionDetails, Result } from "../api/types";
import { moment } from "../format";
import { Text } from "../output/Text";
import { Scroller, Transcript } from "../output/Transcript";
import { keepDraft } from "../playground/drafts";
import { Button, CopyButton } from "../ui/Button";
import { Card, Facts, Page } from "../ui/Layout";
import { Empty, Loaded, Notice } from "../ui/States";
import { Copyable, IdLink, labelsOf, Status, Time } from "../ui/Values";
import { Editor } from "../widgets";
import { Cancel } from "./Cancel";
import { Cases, Tests } from "./Cases";
import { Timing } from "./Timing";
import { Compilation, Verdict } from "./Verdict";

async function read(id: string): Promise<{ result: Result; details: ExecutionDetails }> {
  // In this order, the details are never older than the result.
  const result = await body(api.GET("/v1/executions/{id}", byId(id)));
  return { result, details: await body(api.GET("/v1/executions/{id}/details", byId(id))) };
}

export function ExecutionPage({ id }: { id: string }): VNode {
  const query = useQuery({
    queryKey: ["execution", id],
    queryFn: () => read(id),
    refetchInterval: ({ state }) => isUnderWay(state.data?.result.status) && BRISK_MS,
    staleTime: ({ state }) => (isUnderWay(state.data?.result.status) ? 0 : Infinity),
  });
  const { result, details } = query.data ?? {};
  const lead = result && details && (
    <>
      <Status of={result.status} /> <Time at={details.created_at} />
    </>
  );
  return (
    <Page title={id} code back={["Executions", to("executions")]} lead={lead} actions={isUnderWay(result?.status) && <Cancel id={id} />}>
      <Loaded query={query}>
        {({ result, details }) => (
          <div class="split">
            <div class="stack">
              <Verdict result={result} />
              <Program details={details} />
              <Outputs result={result} />
            </div>
            <div class="stack">
              <Timing result={result} />
              <About result={result} details={details} />
            </div>
          </div>
        )}
      </Loaded>
    </Page>
  );
}

function Program({ details: { program, language = "python" } }: { details: ExecutionDetails }): VNode {
  const { go } = useAddress();
  const { code, command = [], args = [], truncated } = program ?? {};
  const words = [...command, ...args].map((word) => (/^[\w./=:,-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`));
  const open = (): void => {
    keepDraft(language, code ?? "");
    go(to("", { language }));
  };
  const actions = code && !truncated && (
    <>
      <Button kind="quiet" icon={Play} onClick={open}>
        Open in the playground
      </Button>
      <CopyButton text={code} label="Copy the code" />
    </>
  );
  return (
    <Card title={command.length ? "Command" : "Code"} class="source" aside={actions} flush>
      {code && <Editor label="The program's code" language={language} text={code} />}
      {(words.length > 0 || truncated || !program) && (
        <div class="inset stack">
          {words.length > 0 && <Text name="command.txt" text={(code ? "Arguments: " : "") + words.join(" ")} />}
          {truncated && <Notice tone="info">The fleet keeps only the start of a long program.</Notice>}
          {!program && <p class="muted">The fleet did not keep this program.</p>}
        </div>
      )}
    </Card>
  );
}

function Outputs({ result }: { result: Result }): VNode {
  const { status, compile, cases = [], tests, checker } = result;
  if (isUnderWay(status)) {
    return (
      <Card title="Output">
        <Empty icon={Hourglass} title={status === "queued" ? "It waits for a worker" : "It is running"}>
          Its output appears here when it ends.
        </Empty>
      </Card>
    );
  }
  return (
    <>
      {(compile?.stdout || compile?.stderr) && (
        <Card title="Compiler" aside={<Status of={compile.status} />} flush>
          <Scroller label="What the compiler said">
            <Compilation result={result} />
          </Scroller>
        </Card>
      )}
      {cases.length > 0 && <Cases cases={cases} />}
      {cases.length === 0 && status !== "compile_error" && (
        <Card title="Output" flush>
          <Scroller label="What the program showed">
            <Transcript outcome={result} />
          </Scroller>
        </Card>
      )}
      {checker && (
        <Card title="Checker" aside={<Status of={checker.status} />}>
          <Transcript outcome={checker} />
        </Card>
      )}
      {tests && (
        <Card title="Tests" flush>
          <Tests tests={tests} />
        </Card>
      )}
    </>
  );
}

function About({ result, details }: { result: Result; details: ExecutionDetails }): VNode {
  const { tenant, session, tier, labels } = details;
  const trace = result.trace_id ?? details.trace_id;
  return (
    <Card title="Details">
      <Facts
        of={{
          Tenant: useSeesOthers() && <a href={to("executions", { tenant })}>{tenant}</a>,
          Session: session && <IdLink view="sessions" id={session} />,
          Accepted: moment(details.created_at),
          Language: details.language,
          Tier: result.isolation ? `${tier} (${result.isolation})` : tier,
          Image: details.image,
          Worker: result.worker ?? details.worker,
          Attempt: (result.attempt ?? 1) > 1 && result.attempt,
          "Exit code": result.exit_code,
          Signal: result.signal,
          Labels: labelsOf(labels, (label) => to("executions", { label })),
          "Trace id": trace && <Copyable text={trace} what="trace id" />,
        }}
      />
    </Card>
  );
}
