import { Ban } from "lucide-preact";
import type { VNode } from "preact";

import { api, body, byId } from "../api/client";
import { Ask } from "../ui/Dialog";

export function Cancel({ id, small }: { id: string; small?: boolean }): VNode {
  const cancel = async (): Promise<string> => {
    const { status } = await body(api.DELETE("/v1/executions/{id}", byId(id)));
    return status === "canceled" ? "The execution is canceled." : `It had already ended, as ${status}.`;
  };
  return (
    <Ask
      icon={Ban}
      {...(small ? { kind: "quiet", label: `Cancel ${id}` } : { text: "Cancel" })}
      title="Cancel this execution?"
      verb="Cancel it"
      danger
      act={cancel}
    >
      <p>
        <code>{id}</code> stops at once, and its caller gets the status <code>canceled</code>.
      </p>
    </Ask>
  );
}
