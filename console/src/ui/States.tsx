import type { UseQueryResult } from "@tanstack/preact-query";
import { CircleAlert, CloudOff, Info, Lock, RotateCw, SearchX, TriangleAlert, type LucideIcon } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";

import { refusedAs } from "../api/client";
import { Button } from "./Button";

export function Empty({
  icon: Icon,
  title,
  children,
  action,
}: {
  icon: LucideIcon;
  title: string;
  children?: ComponentChildren;
  action?: ComponentChildren;
}): VNode {
  return (
    <div class="empty">
      <span class="emblem">
        <Icon />
      </span>
      <strong>{title}</strong>
      {children && <p>{children}</p>}
      {action}
    </div>
  );
}

export function Notice({ tone, children }: { tone: "bad" | "warn" | "info"; children: ComponentChildren }): VNode {
  const Icon = { bad: CircleAlert, warn: TriangleAlert, info: Info }[tone];
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : undefined}>
      <Icon />
      <div>{children}</div>
    </div>
  );
}

export function Loading(): VNode {
  return (
    <div class="loading" role="status" aria-label="Loading">
      <i />
      <i />
      <i />
    </div>
  );
}

export function Failure({ error, retry }: { error: Error; retry: () => void }): VNode {
  const [icon, title] = refusedAs(error, "not_found", "session_lost")
    ? [SearchX, "It is not here"]
    : refusedAs(error, "forbidden")
      ? [Lock, "This key may not see that"]
      : [refusedAs(error, "unreachable", "unavailable") ? CloudOff : CircleAlert, "That did not load"];
  const again = (
    <Button icon={RotateCw} onClick={retry}>
      Try again
    </Button>
  );
  return (
    <div role="alert">
      <Empty icon={icon} title={title} action={again}>
        {error.message}
      </Empty>
    </div>
  );
}

/** Shows what a query has read. While the fleet is out of reach, what it read last stays. */
export function Loaded<Data>({ query, children }: { query: UseQueryResult<Data>; children: (data: Data) => ComponentChildren }): VNode {
  const { data, error, refetch } = query;
  if (error && (data === undefined || !refusedAs(error, "unreachable", "unavailable")))
    return <Failure error={error} retry={() => void refetch()} />;
  return data === undefined ? <Loading /> : <>{children(data)}</>;
}
