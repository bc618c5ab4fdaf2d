import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { join } from "node:path";
import { promisify } from "node:util";

import { build } from "esbuild";

import { button, expect, expectPlot, HOSTILE, link, region, test, write } from "./fixtures";
import { Fleet, keyOf, ROOT } from "./fleet";

test("a newcomer runs the sample on a fleet with no keys, and then sees the fleet stop", async ({ page, watch }) => {
  const fleet = await Fleet.start();
  watch.origins.add(fleet.url);
  try {
    await page.goto(fleet.console.slice(0, -1));
    await button(page, "Run").click();
    const output = region(page, "Output");
    await expect(output.getByRole("status")).toContainText("ok");
    await expect(output).toContainText("Step 3 of 3");
    await expectPlot(output);
    await expect(region(page, "The same call from your code")).not.toContainText("SANDFLEET_API_KEY");

    await link(page, "Overview").click();
    await expect(button(page, "Cordon")).toBeVisible();
  } finally {
    await fleet.stop();
  }
  await expect(page.getByRole("alert").filter({ hasText: "The fleet does not answer" }).first()).toBeVisible();
});

test("output and plots arrive while the program runs, and Stop ends it", async ({ page, open }) => {
  await open("acme", "");
  await write(page, "Code", `import matplotlib.pyplot as plt, time\nprint(input())\nplt.plot([1, 3, 2])\nplt.show()\ntime.sleep(600)`);
  await page.getByText("Input", { exact: true }).click();
  await page.getByLabel("Standard input").fill(HOSTILE);
  await page.keyboard.press("Control+Enter");
  const output = region(page, "Output");
  await expectPlot(output);
  await expect(output).toContainText(HOSTILE);
  await expect(output.getByRole("status")).toHaveText("running");
  await button(page, "Stop").click();
  await expect(output.getByRole("status")).toContainText("canceled");
});

test("the language and the tier are in the address, and a refusal says why", async ({ page, open }) => {
  await open("acme", "?tier=nowhere");
  await button(page, "Run").click();
  await expect(page.getByRole("alert")).toContainText("nowhere");

  await page.getByLabel("Tier").selectOption("process");
  await page.getByLabel("Language").selectOption("bash");
  await expect(page).toHaveURL(/\?tier=process&language=bash$/);
  await write(page, "Code", "echo $((6 * 7)); exit 3");
  await page.reload();
  await button(page, "Run").click();
  await expect(region(page, "Output")).toContainText("42");
  await expect(region(page, "Output")).toContainText("It exited with 3.");
});

test("a flood of output shows its two ends", async ({ page, open }) => {
  await open("acme", "?language=bash");
  await write(page, "Code", "seq 400000");
  await button(page, "Run").click();
  const output = region(page, "Output");
  await expect(output.getByRole("status")).toContainText("ok");
  await expect(output).toContainText(/^.{0,100}1\s2\s3\s.*characters are not shown.*399999\s400000.*dropped/s);
  expect((await output.innerText()).length).toBeLessThan(5000);
});

test("each snippet, as copied, sends the very code and input", async ({ page, context, open, fleet }) => {
  const awkward = [
    "JSON",
    `'single' "double" """triple"""" ''' \\ \\n \\u0041 \\N{DASH}`,
    "`id` $(id) ${HOME} $HOME !! \\` \\${x}",
    "\ttab é 😀 \u2028 \u00a0 \u202e \x1b[0m \x7f",
    HOSTILE,
    'ends in \\"',
  ];
  const code = `cat main.sh - | sha256sum; exit\n${awkward.join("\n")}`;
  const stdin = awkward[1]!;
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await open("acme", "?language=bash");
  await write(page, "Code", code);
  await page.getByText("Input", { exact: true }).click();
  await page.getByLabel("Standard input").fill(stdin);

  const env = { ...process.env, SANDFLEET_API_KEY: keyOf("acme"), PYTHONPATH: join(ROOT, "client/python/src") };
  const run = async (program: string, ...args: string[]): Promise<string> => (await promisify(execFile)(program, args, { env })).stdout;
  const runners = {
    curl: (snippet: string) => run("bash", "-c", snippet),
    Python: (snippet: string) => run(process.env.PYTHON ?? "python3", "-W", "error", "-c", snippet),
    async TypeScript(contents: string) {
      const outfile = join(fleet.folder, "snippet.mjs");
      const banner = { js: `import { createRequire } from "node:module"; const require = createRequire(import.meta.url);` };
      const alias = { sandfleet: join(ROOT, "client/typescript/src/index.ts") };
      await build({
        stdin: { contents, loader: "ts", resolveDir: ROOT },
        alias,
        banner,
        outfile,
        bundle: true,
        platform: "node",
        format: "esm",
        target: "node20",
      });
      return run(process.execPath, outfile);
    },
  };
  const clipboard = (): Promise<string> => page.evaluate(() => navigator.clipboard.readText());
  let snippet = await clipboard();
  for (const [name, runner] of Object.entries(runners)) {
    await link(page, name).click();
    await button(page, `Copy as ${name}`).click();
    await expect.poll(clipboard).not.toBe(snippet);
    snippet = await clipboard();
    expect(snippet).not.toContain(keyOf("acme"));
    expect(await runner(snippet), name).toContain(
      createHash("sha256")
        .update(code + stdin)
        .digest("hex"),
    );
  }
});
