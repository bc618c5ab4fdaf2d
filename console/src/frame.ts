// Runs in the frame that has no origin, and shows the HTML that the console sends it.
import purify from "dompurify";

export interface FrameContent {
  html: string;
  scheme: "light" | "dark";
}

// The frame's policy stops scripts and loads, but not a link, a refresh or a look-up of a host's name.
purify.addHook("uponSanitizeAttribute", (_, attribute) => {
  if (/^(src|srcset|href|xlink:href|poster|background|action)$/.test(attribute.attrName)) {
    attribute.keepAttr = attribute.attrName !== "srcset" && /^(#|data:image\/)/.test(attribute.attrValue);
  }
});

addEventListener("message", ({ source, data }: MessageEvent<FrameContent>) => {
  if (source !== parent) return;
  document.documentElement.style.colorScheme = data.scheme;
  document.body.replaceChildren(
    purify.sanitize(data.html, { RETURN_DOM_FRAGMENT: true, FORCE_BODY: true, FORBID_TAGS: ["form", "audio", "video"] }) ?? "",
  );
  report();
});

function report(): void {
  const scrollbar = innerHeight - document.documentElement.clientHeight;
  parent.postMessage(document.body.offsetHeight + scrollbar, "*");
}

new ResizeObserver(report).observe(document.body);
