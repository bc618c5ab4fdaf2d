import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const markup = "/^(innerHTML|outerHTML|insertAdjacentHTML|dangerouslySetInnerHTML|srcdoc)$/";

export default defineConfig(
  { ignores: ["test-results"] },
  { extends: [js.configs.recommended], languageOptions: { globals: globals.nodeBuiltin } },
  {
    files: ["**/*.{ts,tsx}"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  {
    files: ["src/**"],
    rules: {
      "no-restricted-syntax": ["error", { selector: `:matches(Identifier, JSXIdentifier)[name=${markup}]`, message: "Text stays text." }],
    },
  },
);
