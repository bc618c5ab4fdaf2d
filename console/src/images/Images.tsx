import { Hammer, Layers, SearchX } from "lucide-preact";
import type { VNode } from "preact";

import { to, useAddress } from "../address";
import { useCaller, useImages } from "../api/queries";
import type { Image } from "../api/types";
import { TenantFilter } from "../executions/Filters";
import { bytes, shortDigest } from "../format";
import { matches, SearchBox } from "../ui/Fields";
import { Page } from "../ui/Layout";
import { Empty, Loaded } from "../ui/States";
import { Table } from "../ui/Table";
import { pairsOf, Time } from "../ui/Values";

export const ownerOf = ({ scope, tenant }: Image): string => tenant ?? { tenant: "you", fleet: "the fleet", worker: "workers" }[scope];

export function Images(): VNode {
  const address = useAddress();
  const [words, tenant] = [address.get("q").trim(), address.get("tenant")];
  const wanted = (image: Image): boolean =>
    (!tenant || image.tenant === tenant) &&
    matches(words, [image.name, image.digest, image.tenant, ...(image.languages ?? []), ...pairsOf(image.labels)]);
  const build = useCaller().rules.allow_builds && (
    <a class="button primary" href={to("build")}>
      <Hammer /> Build an image
    </a>
  );
  return (
    <Page title="Images" lead="What a sandbox starts from. Every worker can run an image as soon as it has a name." actions={build}>
      <div class="filters" role="search">
        <SearchBox
          label="Search images"
          hint="A name, a digest or a language"
          value={address.get("q")}
          onInput={(q) => address.set({ q })}
        />
        <TenantFilter />
      </div>
      <div class="card">
        <Loaded query={useImages()}>
          {(images) => {
            const found = images.filter(wanted);
            if (found.length > 0) return <Rows images={found} />;
            return words || tenant ? (
              <Empty
                icon={SearchX}
                title="No image matches"
                action={words && <a href={to(["images", words], { tenant })}>Look for a failed build of that name</a>}
              />
            ) : (
              <Empty icon={Layers} title="No images">
                Programs run on their worker's own system. For a first image, run <code>sandfleet image build base</code> and{" "}
                <code>sandfleet image push base</code>.
              </Empty>
            );
          }}
        </Loaded>
      </div>
    </Page>
  );
}

function Rows({ images }: { images: Image[] }): VNode {
  const link = ({ name, tenant }: Image): VNode => (
    <a class="mono id" href={to(["images", name], { tenant })}>
      {name}
    </a>
  );
  return (
    <Table
      label="Images"
      rows={images}
      id={({ name, scope, tenant = "" }) => `${scope} ${tenant} ${name}`}
      columns={[
        { title: "Name", cell: link },
        { title: "Owner", cell: ownerOf },
        { title: "Languages", kind: "wide", cell: ({ languages }) => languages?.join(", ") },
        { title: "Digest", cell: ({ digest }) => digest && <span class="mono muted">{shortDigest(digest)}</span> },
        { title: "Size", kind: "number", cell: ({ size_bytes }) => size_bytes !== undefined && bytes(size_bytes) },
        { title: "Made", kind: "number", cell: ({ created_at }) => created_at && <Time at={created_at} /> },
      ]}
    />
  );
}
