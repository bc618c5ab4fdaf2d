import { Search } from "lucide-preact";
import type { ComponentChildren, VNode } from "preact";
import { useId } from "preact/hooks";

export function Field({ label, children }: { label: string; children: ComponentChildren }): VNode {
  return (
    <label class="field">
      <span>{label}</span>
      {children}
    </label>
  );
}

export type Option = string | [value: string, text: string];

interface SelectProps {
  label: string;
  options: Option[];
  /** With `onChange`. Without both, it is a form's field of that `name`. */
  value?: string;
  onChange?: (value: string) => void;
  name?: string;
}

export function Select({ label, options, value, onChange, name }: SelectProps): VNode {
  const id = useId();
  const pairs = options.map((option) => (typeof option === "string" ? ([option, option] as const) : option));
  if (value && !pairs.some(([known]) => known === value)) pairs.push([value, value]); // A link may name anything.
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} name={name} value={value} onChange={(event) => onChange?.(event.currentTarget.value)}>
        {pairs.map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

/** The key "/" leads here. */
export function SearchBox({
  label,
  hint,
  value,
  onInput,
}: {
  label: string;
  hint: string;
  value: string;
  onInput: (value: string) => void;
}): VNode {
  return (
    <div class="search">
      <Search />
      <input
        type="search"
        aria-label={label}
        placeholder={hint}
        spellcheck={false}
        autocapitalize="off"
        value={value}
        onInput={(event) => onInput(event.currentTarget.value)}
      />
      <kbd aria-hidden>/</kbd>
    </div>
  );
}

/** Whether each word of a search is in one of the texts. */
export function matches(search: string, texts: (string | undefined)[]): boolean {
  const all = texts.join("\n").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}
