import { useMutation, useQueryClient } from "@tanstack/preact-query";
import type { LucideIcon } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";

import { Button } from "./Button";
import { Notice } from "./States";
import { toast } from "./Toasts";

export function Dialog({ title, onClose, children }: { title: string; onClose: () => void; children: ComponentChildren }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const shown = dialog.current;
    shown?.showModal();
    return () => shown?.close(); // This gives the focus back.
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <h2 id={id}>{title}</h2>
      {children}
    </dialog>
  );
}

/** Reads a field of a form. */
export type Fields = (name: string) => string;

export function fieldsOf(form: HTMLFormElement): Fields {
  const data = new FormData(form);
  return (name) => (data.get(name) as string | null) ?? "";
}

interface Question {
  title: string;
  /** The words on the button that goes ahead. */
  verb: string;
  danger?: boolean;
  /** Returns the words that confirm it. If it fails, the dialog stays and says why. */
  act: (field: Fields) => Promise<string | void>;
  children?: ComponentChildren;
}

/** A button that asks before it acts. */
export function Ask({
  text,
  label,
  icon,
  kind,
  ...question
}: Question & { text?: string; label?: string; icon?: LucideIcon; kind?: "primary" | "quiet" }): VNode {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button icon={icon} kind={kind} label={label} onClick={() => setOpen(true)}>
        {text}
      </Button>
      {open && <Asking {...question} onClose={() => setOpen(false)} />}
    </>
  );
}

function Asking({ title, verb, danger, act, children, onClose }: Question & { onClose: () => void }): VNode {
  const cache = useQueryClient();
  const action = useMutation({
    mutationFn: act,
    onSuccess: (said) => {
      onClose();
      if (said) toast(said);
      void cache.invalidateQueries();
    },
  });
  return (
    <Dialog title={title} onClose={onClose}>
      <form
        class="stack"
        onSubmit={(event) => {
          event.preventDefault();
          action.mutate(fieldsOf(event.currentTarget));
        }}
      >
        {children}
        {action.error && <Notice tone="bad">{action.error.message}</Notice>}
        <div class="row end">
          <Button onClick={onClose}>Back</Button>
          <Button submit kind={danger ? "danger" : "primary"} busy={action.isPending}>
            {verb}
          </Button>
        </div>
      </form>
    </Dialog>
  );
}
