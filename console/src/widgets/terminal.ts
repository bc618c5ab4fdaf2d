import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";

import { attach, type Attachment } from "../sessions/attach";
import { colour } from "../theme";
import { styleNonce, type Mount } from "./Widget";

export interface TerminalProps extends Attachment {
  /** Whether a screen reader is told the output. xterm.js then drops what is typed without a key, as on a phone. */
  spoken: boolean;
}

const HYPERLINK = 8;

// xterm.js writes style sheets with no nonce, and colours as attributes, both of which the page's policy refuses.
// Its documentOverride does not reach all of them.
const createElement = document.createElement.bind(document);
document.createElement = (tag: string, options?: ElementCreationOptions): HTMLElement => {
  const element = createElement(tag, options);
  if (tag === "style") element.nonce = styleNonce();
  if (tag === "span") element.setAttribute = setAttribute;
  return element;
};

function setAttribute(this: HTMLElement, name: string, value: string): void {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

export const mount: Mount<TerminalProps> = (host, props) => {
  const terminal = new Terminal({
    fontFamily: getComputedStyle(host).fontFamily,
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 5000,
    minimumContrastRatio: 4.5,
    screenReaderMode: props.spoken,
    convertEol: !props.command.terminal,
    disableStdin: !props.command.terminal,
    theme: { background: colour("screen"), foreground: colour("hull-ink"), cursor: colour("sun"), selectionBackground: "#58c4bd55" },
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  // A program's links stay text. Nothing listens for its titles, or lets it at the clipboard.
  terminal.parser.registerOscHandler(HYPERLINK, () => true);
  terminal.attachCustomKeyEventHandler((event) => !(event.key === "Tab" && event.shiftKey));
  terminal.open(host);
  fit.fit();
  terminal.focus();

  const observer = new ResizeObserver(() => fit.fit());
  observer.observe(host);
  const detach = new AbortController();
  attach(terminal, props, detach.signal);
  return {
    update: ({ spoken }) => void (terminal.options.screenReaderMode = spoken),
    destroy() {
      detach.abort();
      observer.disconnect();
      terminal.dispose();
    },
  };
};
