import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["dist"] },
  { extends: [js.configs.recommended], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["test/*.ts"], extends: [typescript.configs.recommended] },
  {
    files: ["src/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
);
