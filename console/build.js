// Writes the bundle that the binary embeds. With --check, it fails if that is out of date.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";

import { build } from "esbuild";

const here = import.meta.dirname;
const target = join(here, "../dispatcher/internal/console/bundle");
const read = (...path) => readFileSync(join(here, ...path), "utf8");

const common = {
  absWorkingDir: here,
  bundle: true,
  minify: true,
  write: false,
  metafile: true,
  legalComments: "none", // They are in the file of licences.
  target: ["chrome123", "firefox120", "safari17.5"],
};
const page = await build({
  ...common,
  entryPoints: ["src/main.tsx", "src/styles/console.css", "src/icon.svg"],
  format: "esm",
  splitting: true,
  outdir: "assets",
  publicPath: "/console/assets",
  entryNames: "[name]-[hash]",
  chunkNames: "[name]-[hash]",
  loader: { ".woff2": "file", ".svg": "copy" },
});
const frame = await build({ ...common, entryPoints: ["src/frame.ts"] });

/** The licence of each package of which something is in the bundle. */
function licences() {
  const outputs = [page, frame].flatMap(({ metafile }) => Object.values(metafile.outputs));
  const folders = outputs.flatMap(({ inputs }) =>
    Object.keys(inputs).flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  const notices = [...new Set(folders)].sort().map((folder) => {
    const { name, version } = JSON.parse(read(folder, "package.json"));
    const texts = readdirSync(join(here, folder)).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    if (texts.length === 0) throw new Error(`${name} has no licence file`);
    return `${name} ${version}\n\n${texts
      .sort()
      .map((file) => read(folder, file).trim())
      .join("\n\n")}\n`;
  });
  return notices.join(`\n${"=".repeat(80)}\n`);
}

const files = new Map(page.outputFiles.map(({ path, contents }) => [`assets/${basename(path)}`, Buffer.from(contents)]));
const notices = Buffer.from(licences());
files.set(`assets/licences-${createHash("sha256").update(notices).digest("hex").slice(0, 8)}.txt`, notices);

const address = (name) => "/console/" + [...files.keys()].find((path) => path.startsWith(`assets/${name}-`));
files.set("index.html", Buffer.from(read("src/index.html").replace(/{{asset (\w+)}}/g, (_, name) => address(name))));
files.set("frame.html", Buffer.from(read("src/frame.html").replace("{{script}}", () => frame.outputFiles[0].text)));

if (process.argv.includes("--check")) {
  const entries = existsSync(target) ? readdirSync(target, { recursive: true, withFileTypes: true }) : [];
  const found = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  if (found.length !== files.size || !found.every((path) => files.get(relative(target, path))?.equals(readFileSync(path)))) {
    console.error("dispatcher/internal/console/bundle is out of date; run `make console`");
    process.exitCode = 1;
  }
} else {
  rmSync(target, { recursive: true, force: true });
  for (const [path, content] of files) {
    mkdirSync(dirname(join(target, path)), { recursive: true });
    writeFileSync(join(target, path), content);
  }
}
