import { Check, Copy, LoaderCircle, type LucideIcon } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";

interface Props {
  icon?: LucideIcon;
  kind?: "primary" | "danger" | "quiet";
  /** A name for those who do not see the button's surroundings. */
  label?: string;
  busy?: boolean;
  disabled?: boolean;
  submit?: boolean;
  onClick?: () => void;
  children?: ComponentChildren;
}

/** A busy button keeps the focus, and does nothing. */
export function Button({ icon: Icon, kind, label, busy, disabled, submit, onClick, children }: Props): VNode {
  return (
    <button
      type={submit ? "submit" : "button"}
      class={`button ${kind ?? ""} ${children ? "" : "bare"}`}
      aria-label={label}
      title={children ? undefined : label}
      aria-disabled={busy}
      disabled={disabled}
      onClick={(event) => (busy ? event.preventDefault() : onClick?.())}
    >
      {busy ? <LoaderCircle class="spin" /> : Icon && <Icon />}
      {children}
    </button>
  );
}

export function IconButton(props: Props & { icon: LucideIcon; label: string }): VNode {
  return <Button kind="quiet" {...props} />;
}

export function CopyButton({ text, label, children }: { text: string; label: string; children?: ComponentChildren }): VNode {
  const [copied, setCopied] = useState(false);
  const done = (): void => {
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return (
    <Button
      kind={children ? undefined : "quiet"}
      icon={copied ? Check : Copy}
      label={copied ? "Copied" : label}
      onClick={() => void copy(text).then(done)}
    >
      {children}
    </Button>
  );
}

async function copy(text: string): Promise<void> {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Over plain HTTP, only localhost has that interface.
    const fill = (event: ClipboardEvent): void => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    document.execCommand("copy");
  }
}
