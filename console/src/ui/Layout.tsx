import { ChevronLeft } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId } from "preact/hooks";

interface PageProps {
  title: string;
  /** Whether the title is an id or a name of the user's. */
  code?: boolean;
  back?: [text: string, address: string];
  lead?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, code, back, lead, actions, children }: PageProps): VNode {
  useEffect(() => void (document.title = `${title} · Sandfleet`), [title]);
  return (
    <>
      <header class="page-head">
        <div>
          {back && (
            <a class="back" href={back[1]}>
              <ChevronLeft />
              {back[0]}
            </a>
          )}
          <h1 class={code ? "mono" : ""}>{title}</h1>
          {lead && <div class="lead">{lead}</div>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </header>
      {children}
    </>
  );
}

interface CardProps {
  title: string;
  aside?: ComponentChildren;
  /** Whether the content reaches the edges. */
  flush?: boolean;
  class?: string;
  children: ComponentChildren;
}

export function Card({ title, aside, flush, children, class: kind = "" }: CardProps): VNode {
  const id = useId();
  return (
    <section class={`card ${kind}`} aria-labelledby={id}>
      <header>
        <h2 id={id}>{title}</h2>
        {aside && <div class="row">{aside}</div>}
      </header>
      <div class={flush ? "flush" : "inset"}>{children}</div>
    </section>
  );
}

/** Names and values. Those with no value are left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): VNode {
  const known = Object.entries(of).filter(([, value]) => value || value === 0);
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Links between the parts of one view. */
export function Tabs({
  label,
  current,
  links,
  kind = "tabs",
}: {
  label: string;
  current: string;
  links: [text: string, address: string][];
  kind?: "tabs" | "segments";
}): VNode {
  return (
    <nav class={kind} aria-label={label}>
      {links.map(([text, address]) => (
        <a key={text} href={address} aria-current={text === current ? "page" : undefined}>
          {text}
        </a>
      ))}
    </nav>
  );
}
