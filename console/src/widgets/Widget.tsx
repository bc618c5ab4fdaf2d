import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

import { Notice } from "../ui/States";

/** A library that draws for itself. Each is in a module of its own, which is fetched when it is first shown. */
export type Mount<Props> = (host: HTMLElement, props: Props) => { update: (props: Props) => void; destroy: () => void };

/** What the page's policy asks of a style sheet that a library writes. */
export const styleNonce = (): string => document.querySelector<HTMLElement>("link[nonce]")?.nonce ?? "";

export function Widget<Props>({
  load,
  props,
  class: kind,
}: {
  load: () => Promise<{ mount: Mount<Props> }>;
  props: Props;
  class: string;
}): VNode {
  const host = useRef<HTMLDivElement>(null);
  const mounted = useRef<ReturnType<Mount<Props>> | null>(null);
  const latest = useRef(props);
  const [failed, setFailed] = useState(false);
  latest.current = props;
  useLayoutEffect(() => {
    load().then(
      ({ mount }) => void (mounted.current = host.current && mount(host.current, latest.current)),
      () => setFailed(true),
    );
    return () => mounted.current?.destroy();
  }, []);
  useLayoutEffect(() => mounted.current?.update(props));
  if (failed)
    return (
      <Notice tone="bad">This part of the console did not load. The fleet is out of reach, or has been upgraded: reload the page.</Notice>
    );
  return <div ref={host} class={kind} />;
}
