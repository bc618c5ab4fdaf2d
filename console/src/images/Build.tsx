import { useMutation } from "@tanstack/preact-query";
import { Hammer, Square } from "lucide-preact";
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { to } from "../address";
import { api } from "../api/client";
import { useOffer } from "../api/offer";
import { useCaller } from "../api/queries";
import { follow, streamed } from "../api/stream";
import type { Image } from "../api/types";
import { Scroller, Transcript } from "../output/Transcript";
import { useLivePieces } from "../output/useLivePieces";
import { Button } from "../ui/Button";
import { fieldsOf, type Fields } from "../ui/Dialog";
import { Field, Select } from "../ui/Fields";
import { Card, Page } from "../ui/Layout";
import { Empty, Notice } from "../ui/States";
import { Status } from "../ui/Values";
import { Editor } from "../widgets";

export function Build(): VNode {
  const { images } = useOffer();
  const { networks = [] } = useCaller().rules;
  const [edited, setEdited] = useState<string>();
  const dockerfile = edited ?? `FROM ${images.includes("base") ? "base" : (images[0] ?? "base")}\nRUN echo hello >/greeting\n`;
  const { pieces, begin } = useLivePieces();
  const call = useRef<AbortController | null>(null);
  useEffect(() => () => call.current?.abort(), []);
  const build = useMutation({
    mutationFn: (field: Fields) => {
      const { signal } = (call.current = new AbortController());
      const request = { name: field("name").trim(), network: field("network") || undefined, dockerfile };
      const log = begin();
      // A build's two streams are one log.
      return follow<Image>(api.POST("/v1/images", { body: request, signal, ...streamed }), (event) =>
        log({ ...event, type: "stdout" }),
      ).catch((error: unknown) => {
        throw signal.aborted ? new Error("You stopped the build. The name stays as it was.") : error;
      });
    },
  });
  const summary = (
    <span class="row" role="status">
      {build.data && <a href={to(["images", build.data.name], { tenant: build.data.tenant })}>Open the image</a>}
      {!build.isIdle && <Status of={build.isPending ? "running" : build.isError ? "error" : "ok"} />}
    </span>
  );
  return (
    <Page
      title="Build an image"
      back={["Images", to("images")]}
      lead="The fleet runs each step of a Dockerfile in a sandbox. Leaving this page stops the build."
    >
      <div class="bench">
        <form
          class="card program"
          onKeyDown={(event) =>
            event.key === "Enter" && (event.ctrlKey || event.metaKey) && !build.isPending && event.currentTarget.requestSubmit()
          }
          onSubmit={(event) => {
            event.preventDefault();
            if (build.isPending) call.current?.abort();
            else build.mutate(fieldsOf(event.currentTarget));
          }}
        >
          <div class="toolbar">
            <Field label="Name">
              <input
                name="name"
                class="mono"
                placeholder="tasks/greeter"
                required
                autocomplete="off"
                autocapitalize="off"
                spellcheck={false}
              />
            </Field>
            {networks.length > 0 && <Select label="Network" name="network" options={[["", "none"], ...networks]} />}
            <Button submit kind="primary" icon={build.isPending ? Square : Hammer}>
              {build.isPending ? "Stop" : "Build"}
            </Button>
          </div>
          <Editor label="Dockerfile" language="dockerfile" text={dockerfile} onChange={setEdited} />
        </form>
        <Card title="Log" class="result" aside={summary} flush>
          {build.isIdle ? (
            <Empty icon={Hammer} title="Nothing is being built">
              To copy a folder into an image, use <code>sandfleet image build</code>.
            </Empty>
          ) : (
            <Scroller label="Build log" following>
              <Transcript seen={pieces} />
              {build.error && <Notice tone="bad">{build.error.message}</Notice>}
            </Scroller>
          )}
        </Card>
      </div>
    </Page>
  );
}
