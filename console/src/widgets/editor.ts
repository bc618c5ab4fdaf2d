import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { bracketMatching, indentOnInput, indentUnit, StreamLanguage, syntaxHighlighting, type StreamParser } from "@codemirror/language";
import { c, cpp, java } from "@codemirror/legacy-modes/mode/clike";
import { dockerFile } from "@codemirror/legacy-modes/mode/dockerfile";
import { go } from "@codemirror/legacy-modes/mode/go";
import { javascript, typescript } from "@codemirror/legacy-modes/mode/javascript";
import { lua } from "@codemirror/legacy-modes/mode/lua";
import { perl } from "@codemirror/legacy-modes/mode/perl";
import { python } from "@codemirror/legacy-modes/mode/python";
import { r } from "@codemirror/legacy-modes/mode/r";
import { ruby } from "@codemirror/legacy-modes/mode/ruby";
import { rust } from "@codemirror/legacy-modes/mode/rust";
import { shell } from "@codemirror/legacy-modes/mode/shell";
import { EditorState, type Extension } from "@codemirror/state";
import { EditorView, highlightActiveLineGutter, highlightSpecialChars, keymap, lineNumbers } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";

import { styleNonce, type Mount } from "./Widget";

export interface EditorProps {
  label: string;
  language: string;
  text: string;
  /** Without it, the text can only be read. */
  onChange?: (text: string) => void;
}

const modes = new Map<string, StreamParser<unknown>>(
  Object.entries({
    bash: shell,
    c,
    cpp,
    dockerfile: dockerFile,
    go,
    go_test: go,
    java,
    javascript,
    lua,
    perl,
    php: c,
    pytest: python,
    python,
    r,
    ruby,
    rust,
    typescript,
  }),
);

export const mount: Mount<EditorProps> = (parent, first) => {
  let props = first;
  // What has been typed since the last update comes back through it, perhaps late.
  const typed = new Set<string>();

  const editing: Extension = [
    history(),
    indentOnInput(),
    indentUnit.of("    "),
    bracketMatching(),
    highlightActiveLineGutter(),
    // The form around the editor takes Ctrl+Enter.
    keymap.of([
      { key: "Mod-Enter", run: () => true },
      { key: "Ctrl-Enter", run: () => true },
      ...defaultKeymap,
      ...historyKeymap,
      indentWithTab,
    ]),
    EditorView.updateListener.of(({ docChanged, state }) => {
      if (!docChanged) return;
      const text = state.doc.toString();
      typed.add(text);
      props.onChange?.(text);
    }),
  ];
  const create = (): EditorState => {
    const mode = modes.get(props.language);
    return EditorState.create({
      doc: props.text,
      extensions: [
        EditorView.cspNonce.of(styleNonce()),
        EditorView.contentAttributes.of({ "aria-label": props.label, tabindex: "0" }),
        lineNumbers(),
        highlightSpecialChars(),
        syntaxHighlighting(classHighlighter),
        mode ? StreamLanguage.define(mode) : [],
        props.onChange ? editing : [EditorState.readOnly.of(true), EditorView.editable.of(false), EditorView.lineWrapping],
      ],
    });
  };

  const view = new EditorView({ parent, state: create() });
  return {
    update(next) {
      const replaced = next.language !== props.language || (next.text !== props.text && !typed.has(next.text));
      if (next.text !== props.text) typed.clear();
      props = next;
      if (replaced) view.setState(create());
    },
    destroy: () => view.destroy(),
  };
};
