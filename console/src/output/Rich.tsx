import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

import { to } from "../address";
import type { Output } from "../api/types";
import { toBase64 } from "../format";
import type { FrameContent } from "../frame";
import { useStore } from "../store";
import { scheme } from "../theme";
import { Text } from "./Text";

const MOST_HTML = 2 << 20;
const TALLEST_FRAME = 640;

/** A plot, a table or a value, in the richest of its forms that is safe to show. */
export function Rich({ output }: { output: Output }): VNode {
  const form = (type: string): string | undefined => (typeof output[type] === "string" ? output[type] : undefined);
  const text = form("text/plain");
  const bitmap = ["image/png", "image/jpeg", "image/gif", "image/webp"].find(form);
  const [svg, html] = [form("image/svg+xml"), form("text/html")];
  if (bitmap) return <Picture type={bitmap} base64={form(bitmap)!} about={text} />;
  if (svg) return <Picture type="image/svg+xml" base64={toBase64(new TextEncoder().encode(svg))} about={text} />;
  // Plotly's HTML is only a script.
  if (html && html.length <= MOST_HTML && !("application/vnd.plotly.v1+json" in output)) return <Framed html={html} />;
  return <Text name="output.txt" text={text ?? html ?? JSON.stringify(output, null, 2)} />;
}

/** An image runs no script and loads nothing, and a data address has no origin even in a tab of its own. */
export function Picture({ type, base64, about }: { type: string; base64: string; about?: string }): VNode {
  return <img class="picture" src={`data:${type};base64,${base64}`} alt={about?.slice(0, 200) || "An image"} />;
}

function Framed({ html }: { html: string }): VNode {
  const frame = useRef<HTMLIFrameElement>(null);
  const [loaded, setLoaded] = useState(false);
  const [height, setHeight] = useState(60);
  const content: FrameContent = { html, scheme: useStore(scheme) };
  useLayoutEffect(() => {
    const resize = ({ source, data }: MessageEvent<unknown>): void => {
      if (source === frame.current?.contentWindow && typeof data === "number") setHeight(Math.min(data, TALLEST_FRAME));
    };
    addEventListener("message", resize);
    return () => removeEventListener("message", resize);
  }, []);
  useLayoutEffect(() => {
    if (loaded) frame.current?.contentWindow?.postMessage(content, "*"); // It has no origin to name.
  }, [loaded, html, content.scheme]);
  return (
    <iframe
      ref={frame}
      class="framed"
      title="HTML output"
      sandbox="allow-scripts"
      src={to("frame")}
      height={height}
      onLoad={() => setLoaded(true)}
    />
  );
}
