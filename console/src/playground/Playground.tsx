import { Play, Square, Undo2 } from "lucide-preact";
import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";

import { to, useAddress } from "../address";
import { useOffer } from "../api/offer";
import { apiKey } from "../api/key";
import { Tests } from "../executions/Cases";
import { Compilation, Verdict } from "../executions/Verdict";
import { bytes, duration } from "../format";
import { Scroller, Transcript } from "../output/Transcript";
import { Button, CopyButton, IconButton } from "../ui/Button";
import { Field, Select } from "../ui/Fields";
import { Card, Page, Tabs } from "../ui/Layout";
import { Empty, Notice } from "../ui/States";
import { Status } from "../ui/Values";
import { Editor } from "../widgets";
import { keepDraft, readDrafts } from "./drafts";
import { sampleOf } from "./samples";
import { snippets, type Call } from "./snippets";
import { useRun, type Run } from "./useRun";

export function Playground(): VNode {
  const address = useAddress();
  const offer = useOffer();
  const [drafts, setDrafts] = useState(readDrafts);
  const [stdin, setStdin] = useState("");
  const run = useRun();

  const language = address.get("language") || "python";
  const tier = address.get("tier") || offer.usualTier;
  const image = address.get("image");
  const code = drafts.get(language) ?? sampleOf(language);
  const call: Call = { language, ...(tier && { tier }), ...(image && { image }), ...(stdin && { stdin }), code };
  const running = run.state === "pending";

  const edit = (text: string): void => {
    keepDraft(language, text);
    setDrafts((known) => new Map(known).set(language, text));
  };
  const bench = useRef<HTMLDivElement>(null);
  const start = (): void => {
    if (running) return;
    run.start(call);
    bench.current?.lastElementChild?.scrollIntoView({ block: "nearest" }); // On a narrow screen, the output is below.
  };
  return (
    <Page title="Playground" lead="Write a program, and run it once in a new sandbox.">
      <div ref={bench} class="bench">
        <section
          class="card program"
          aria-label="Program"
          onKeyDown={(event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && start()}
        >
          <div class="toolbar">
            <Select
              label="Language"
              options={offer.languages(tier, image)}
              value={language}
              onChange={(value) => address.set({ language: value })}
            />
            <Select label="Tier" options={offer.tiers} value={tier} onChange={(value) => address.set({ tier: value })} />
            <Select
              label="Image"
              options={[["", "default"], ...offer.images]}
              value={image}
              onChange={(value) => address.set({ image: value })}
            />
            <Button kind="primary" icon={running ? Square : Play} busy={run.stopping} onClick={running ? run.stop : start}>
              {running ? "Stop" : "Run"}
            </Button>
          </div>
          <Editor label="Code" language={language} text={code} onChange={edit} />
          <footer>
            <details>
              <summary>Input</summary>
              <Field label="Standard input">
                <textarea class="mono" rows={3} spellcheck={false} value={stdin} onInput={(event) => setStdin(event.currentTarget.value)} />
              </Field>
            </details>
            <span class="keys">
              <kbd>Ctrl</kbd> <kbd>Enter</kbd> runs. <kbd>Esc</kbd> <kbd>Tab</kbd> leaves the editor.
            </span>
            <IconButton
              icon={Undo2}
              label="Go back to the sample"
              disabled={code === sampleOf(language)}
              onClick={() => edit(sampleOf(language))}
            />
          </footer>
        </section>
        <Output run={run} />
      </div>
      <Snippet call={call} />
    </Page>
  );
}

function Output({ run: { state, pieces, result, error } }: { run: Run }): VNode {
  const summary = (
    <span class="row muted" role="status">
      {state === "pending" && <Status of="running" />}
      {result?.usage && `${duration(result.usage.wall_ms)} · ${bytes(result.usage.peak_memory_bytes)}`}
      {result && <a href={to(["executions", result.id])}>Details</a>}
      {result && <Status of={result.status} />}
    </span>
  );
  return (
    <Card title="Output" class="result" aside={summary} flush>
      {state === "idle" ? (
        <Empty icon={Play} title="Nothing has run yet">
          Press Run. Text, plots and tables appear here as the program makes them.
        </Empty>
      ) : (
        <Scroller label="What the program showed" following>
          {result && <Compilation result={result} />}
          {result?.status !== "compile_error" && <Transcript outcome={result} seen={pieces} />}
          {result?.tests && <Tests tests={result.tests} />}
          {result && <Verdict result={result} />}
          {error && <Notice tone="bad">{error.message}</Notice>}
        </Scroller>
      )}
    </Card>
  );
}

function Snippet({ call }: { call: Call }): VNode {
  const address = useAddress();
  const keyed = apiKey.value !== "";
  const { name, language, write, needs } = snippets.find((snippet) => snippet.name.toLowerCase() === address.get("as")) ?? snippets[0];
  const text = write(call, { url: location.origin, keyed });
  const choice = (
    <>
      <Tabs
        kind="segments"
        label="Client"
        current={name}
        links={snippets.map((snippet) => [snippet.name, address.with({ as: snippet.name.toLowerCase() })])}
      />
      <CopyButton key={name} text={text} label={`Copy as ${name}`}>
        Copy
      </CopyButton>
    </>
  );
  return (
    <Card title="The same call from your code" class="snippet" aside={choice} flush>
      <Editor label={`The call in ${name}`} language={language} text={text.trimEnd()} />
      {(needs || keyed) && <footer>{[keyed && "Set SANDFLEET_API_KEY to your key.", needs].filter(Boolean).join(" ")}</footer>}
    </Card>
  );
}
