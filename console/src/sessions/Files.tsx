import { useQuery } from "@tanstack/preact-query";
import { Download, File, FileQuestion, FileSymlink, Folder, FolderOpen, RotateCw, Trash2, Upload } from "lucide-preact";
import type { VNode } from "preact";
import { useRef } from "preact/hooks";

import { useAddress } from "../address";
import { useAction } from "../api/action";
import { api } from "../api/client";
import type { FileInfo, Session } from "../api/types";
import { bytes, plural, toBase64 } from "../format";
import { Picture } from "../output/Rich";
import { Text } from "../output/Text";
import { Scroller } from "../output/Transcript";
import { Button, IconButton } from "../ui/Button";
import { Ask } from "../ui/Dialog";
import { save } from "../ui/save";
import { Empty, Loaded, Notice } from "../ui/States";
import { Table } from "../ui/Table";
import { Time } from "../ui/Values";
import { FILE, fileAt, readPath, type Preview } from "./paths";

const HOME = "/home/user";
const pictures = new Map(
  Object.entries({ png: "image/png", jpg: "image/jpeg", jpeg: "image/jpeg", gif: "image/gif", webp: "image/webp", svg: "image/svg+xml" }),
);
const icons = { folder: Folder, file: File, link: FileSymlink, other: FileQuestion };

export function Files({ session: { id } }: { session: Session }): VNode {
  const address = useAddress();
  const names = (address.get("path") || HOME).split("/").filter(Boolean);
  const pathOf = (parts: string[]): string => `/${parts.join("/")}`;
  const path = pathOf(names);
  const child = (name: string): string => pathOf([...names, name]);
  // It is not polled, since asking would keep the session from being idle.
  const found = useQuery({
    queryKey: ["path", id, path],
    queryFn: ({ signal }) => readPath(id, path, signal),
    refetchOnWindowFocus: false,
    gcTime: 0,
  });

  const picker = useRef<HTMLInputElement>(null);
  const upload = useAction(async (files: globalThis.File[]) => {
    for (const file of files)
      await api.PUT(FILE, {
        ...fileAt(id, child(file.name)),
        body: "",
        bodySerializer: () => file,
        headers: { "Content-Type": "application/octet-stream" },
      });
    return `Uploaded ${plural(files.length, "file")}.`;
  });
  const download = useAction(async () =>
    save(path, await (await api.GET(FILE, { ...fileAt(id, path), parseAs: "stream" })).response.blob()),
  );
  const pick = ({ currentTarget }: { currentTarget: HTMLInputElement }): void => {
    upload.mutate([...(currentTarget.files ?? [])]);
    currentTarget.value = "";
  };

  return (
    <section class="card" aria-label="Files">
      <header>
        <nav class="crumbs mono" aria-label="Path">
          {["/", ...names].map((name, depth) => (
            <a
              href={address.with({ path: pathOf(names.slice(0, depth)) })}
              aria-label={depth ? undefined : "The root folder"}
              aria-current={depth === names.length ? "page" : undefined}
            >
              <bdi>{name}</bdi>
            </a>
          ))}
        </nav>
        <div class="row">
          <IconButton icon={RotateCw} label="Read it again" onClick={() => void found.refetch()} />
          {Array.isArray(found.data) ? (
            <Button icon={Upload} busy={upload.isPending} onClick={() => picker.current?.click()}>
              Upload
            </Button>
          ) : (
            <Button icon={Download} disabled={!found.data} busy={download.isPending} onClick={() => download.mutate()}>
              Download
            </Button>
          )}
          <input ref={picker} type="file" multiple hidden onChange={pick} />
        </div>
      </header>
      <Loaded query={found}>
        {(data) =>
          Array.isArray(data) ? (
            <Listing key={path} session={id} entries={data} child={child} />
          ) : (
            <Content key={path} path={path} {...data} />
          )
        }
      </Loaded>
    </section>
  );
}

function Listing({ session, entries, child }: { session: string; entries: FileInfo[]; child: (name: string) => string }): VNode {
  const address = useAddress();
  if (entries.length === 0) return <Empty icon={FolderOpen} title="This folder is empty" />;
  const link = ({ name, type, target }: FileInfo): VNode => {
    const Icon = icons[type];
    return (
      <a class={`file ${type}`} href={address.with({ path: child(name) })}>
        <Icon />
        <bdi>{name}</bdi>
        {target && <bdi class="muted">→ {target}</bdi>}
      </a>
    );
  };
  const remove = ({ name, type }: FileInfo): VNode => (
    <Ask
      kind="quiet"
      icon={Trash2}
      label={`Delete ${name}`}
      title={`Delete this ${type === "folder" ? "folder, and all in it" : "file"}?`}
      verb="Delete it"
      danger
      act={async () => void (await api.DELETE(FILE, fileAt(session, child(name))))}
    >
      <code>{child(name)}</code>
    </Ask>
  );
  return (
    <Table
      label="Entries"
      rows={entries.toSorted((a, b) => Number(b.type === "folder") - Number(a.type === "folder"))}
      id={({ name }) => name}
      columns={[
        { title: "Name", kind: "wide", cell: link },
        { title: "Size", evident: true, kind: "number", cell: ({ type, size_bytes }) => type === "file" && bytes(size_bytes) },
        { title: "Owner", evident: true, cell: ({ owner }) => owner },
        { title: "Mode", evident: true, cell: ({ mode }) => <span class="mono">{(mode & 0o7777).toString(8).padStart(4, "0")}</span> },
        { title: "Changed", evident: true, kind: "number", cell: ({ modified_at }) => <Time at={modified_at} /> },
        { title: "Actions", kind: "actions", cell: remove },
      ]}
    />
  );
}

function Content({ path, start, whole }: Preview & { path: string }): VNode {
  const picture = whole && pictures.get(path.split(".").at(-1)!.toLowerCase());
  if (start.length === 0) return <Empty icon={File} title="This file is empty" />;
  if (!picture && start.includes(0))
    return (
      <Empty icon={File} title="This file is not text">
        Download it to open it.
      </Empty>
    );
  return (
    <Scroller label="The file's content">
      {!whole && <Notice tone="info">This is only the first {bytes(start.length)}. Download the file for the rest.</Notice>}
      {picture ? (
        <Picture type={picture} base64={toBase64(start)} about={path} />
      ) : (
        <Text name={whole ? path : `${path}.part`} text={new TextDecoder().decode(start)} />
      )}
    </Scroller>
  );
}
