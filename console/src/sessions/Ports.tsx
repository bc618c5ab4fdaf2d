import { useQuery } from "@tanstack/preact-query";
import { ExternalLink, Globe } from "lucide-preact";
import type { VNode } from "preact";

import { useAddress } from "../address";
import { api, body, byId } from "../api/client";
import type { Session } from "../api/types";
import { Button, CopyButton } from "../ui/Button";
import { fieldsOf } from "../ui/Dialog";
import { Field } from "../ui/Fields";
import { Card } from "../ui/Layout";
import { Empty, Loaded } from "../ui/States";

export function Ports({ session: { id, ports } }: { session: Session }): VNode {
  const address = useAddress();
  const asked = address.all("port");
  return (
    <Card title="Ports" aside={ports?.public ? "Open to anyone who knows the session's id" : "Open to those who have the link"}>
      <div class="stack">
        <form
          class="toolbar"
          onSubmit={(event) => {
            event.preventDefault();
            address.set({ port: [...new Set([...asked, fieldsOf(event.currentTarget)("port")])] });
          }}
        >
          <Field label="Port">
            <input name="port" type="number" min={1} max={65535} defaultValue="8000" required />
          </Field>
          <Button submit kind="primary">
            Get its link
          </Button>
        </form>
        {asked.slice(0, 20).map((port) => (
          <Link key={port} id={id} port={Number(port)} />
        ))}
        {asked.length === 0 && (
          <Empty icon={Globe} title="Reach a server inside">
            Start one in the terminal, such as <code>python3 -m http.server 8000</code>. Its pages open in a new tab, on an origin of their
            own.
          </Empty>
        )}
      </div>
    </Card>
  );
}

async function linkOf(id: string, port: number): Promise<URL> {
  const url = new URL((await body(api.POST("/v1/sessions/{id}/ports", { ...byId(id), body: { port } }))).url);
  if (!/^https?:$/.test(url.protocol) || url.origin === location.origin)
    throw new Error("The fleet gave the port no origin of its own. Check its --port-domain.");
  return url;
}

function Link({ id, port }: { id: string; port: number }): VNode {
  return (
    <Loaded query={useQuery({ queryKey: ["port", id, port], queryFn: () => linkOf(id, port), staleTime: Infinity })}>
      {({ href, origin }) => (
        <div class="port">
          <b class="mono">{port}</b>
          <code>{origin}</code>
          <CopyButton text={href} label={`Copy the link to port ${port}`} />
          <a class="button" href={href} target="_blank" rel="noopener noreferrer" aria-label={`Open port ${port}`}>
            <ExternalLink /> Open
          </a>
        </div>
      )}
    </Loaded>
  );
}
