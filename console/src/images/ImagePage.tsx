import { useQuery } from "@tanstack/preact-query";
import { Play, ScrollText, Trash2 } from "lucide-preact";
import type { VNode } from "preact";

import { to, useAddress } from "../address";
import { api, body, refusedAs } from "../api/client";
import { useCaller } from "../api/queries";
import type { BuildLog, Image } from "../api/types";
import { bytes, duration, moment } from "../format";
import { Text } from "../output/Text";
import { Scroller } from "../output/Transcript";
import { Ask } from "../ui/Dialog";
import { Card, Facts, Page } from "../ui/Layout";
import { Empty, Loaded, Notice } from "../ui/States";
import { Copyable, labelsOf, Status, Time } from "../ui/Values";
import { ownerOf } from "./Images";

/** A name may have an image and no log, or only the log of a build that failed. */
async function read(name: string, tenant?: string): Promise<{ image?: Image; build?: BuildLog }> {
  const params = { path: { name }, query: { tenant } };
  const [image, build] = await Promise.allSettled([
    body(api.GET("/v1/images/{name}", { params })),
    body(api.GET("/v1/build-logs/{name}", { params })),
  ]);
  if (image.status === "rejected" && (build.status === "rejected" || !refusedAs(image.reason, "not_found"))) throw image.reason;
  if (build.status === "rejected" && !refusedAs(build.reason, "not_found", "forbidden")) throw build.reason;
  return { image: image.status === "fulfilled" ? image.value : undefined, build: build.status === "fulfilled" ? build.value : undefined };
}

export function ImagePage({ name }: { name: string }): VNode {
  const tenant = useAddress().get("tenant") || undefined;
  const query = useQuery({ queryKey: ["image", name, tenant], queryFn: () => read(name, tenant) });
  return (
    <Page title={name} code back={["Images", to("images")]} actions={query.data?.image && <Actions image={query.data.image} />}>
      <Loaded query={query}>
        {({ image, build }) => (
          <div class="split">
            <Log build={build} />
            <Card title="Details">{image ? <About image={image} /> : <p class="muted">No image has this name now.</p>}</Card>
          </div>
        )}
      </Loaded>
    </Page>
  );
}

function Actions({ image: { name, scope, tenant } }: { image: Image }): VNode {
  const { go } = useAddress();
  const caller = useCaller();
  const remove = async (): Promise<string> => {
    await api.DELETE("/v1/images/{name}", { params: { path: { name }, query: { tenant } } });
    go(to("images"));
    return `The image ${name} is deleted.`;
  };
  return (
    <>
      {(tenant ?? caller.tenant) === caller.tenant && (
        <a class="button" href={to("", { image: name })}>
          <Play /> Try it in the playground
        </a>
      )}
      {(scope === "tenant" || (scope === "fleet" && caller.operator)) && (
        <Ask icon={Trash2} text="Delete" title="Delete this image?" verb="Delete it" danger act={remove}>
          <p>
            Nothing new can start from <code>{name}</code>. Accepted jobs, sessions and snapshots keep it.
          </p>
        </Ask>
      )}
    </>
  );
}

function Log({ build }: { build?: BuildLog }): VNode {
  const summary = build && (
    <>
      <span>
        {duration(Date.parse(build.ended_at) - Date.parse(build.started_at))} · <Time at={build.ended_at} />
      </span>
      <Status of={build.status} />
    </>
  );
  return (
    <Card title="Latest build" aside={summary} flush>
      {build ? (
        <Scroller label="Build log">
          {build.error && <Notice tone="bad">{build.error}</Notice>}
          {build.truncated && <Notice tone="info">The fleet keeps only a part of a long log.</Notice>}
          <Text name="build.log" text={build.log} />
        </Scroller>
      ) : (
        <Empty icon={ScrollText} title="There is no build log">
          The fleet keeps one for each image that it builds from a Dockerfile.
        </Empty>
      )}
    </Card>
  );
}

function About({ image }: { image: Image }): VNode {
  const { digest, size_bytes, created_at } = image;
  return (
    <Facts
      of={{
        Owner: ownerOf(image),
        Source: image.source,
        Made: created_at && moment(created_at),
        Size: size_bytes !== undefined && bytes(size_bytes),
        Languages: image.languages?.join(", "),
        Python: image.languages?.includes("python") && (image.warm ? "warm" : "starts with each job"),
        "Starts in": image.work_dir && <code>{image.work_dir}</code>,
        Labels: labelsOf(image.labels),
        Digest: digest && <Copyable text={digest} what="digest" />,
      }}
    />
  );
}
