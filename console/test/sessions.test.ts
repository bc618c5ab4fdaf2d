import { text } from "node:stream/consumers";

import type { Session } from "../src/api/types";
import { button, confirm, expect, HOSTILE, link, region, rows, test } from "./fixtures";

test("a new session has usage, a terminal and a port on an origin of its own", async ({ page, context, open, fleet, watch }) => {
  await open("acme", "sessions");
  await confirm(page, button(page, "New session"), "Start it");
  await expect(region(page, "Memory")).toContainText("of 512 MiB");
  await expect(region(page, "Memory").locator("canvas")).toBeVisible();
  const id = page.url().split("/").at(-1)!;

  await link(page, "Terminal").click();
  await button(page, "Open a shell").click();
  const screen = page.locator(".xterm-rows");
  const enter = async (line: string): Promise<void> => {
    await page.keyboard.insertText(line);
    await page.keyboard.press("Enter");
  };
  const input = page.getByRole("textbox", { name: "Terminal input" });
  await expect(screen).toContainText("$");
  await expect(input).toBeFocused();
  await page.keyboard.type("echo $((6 * 7))é $(tput cols)\n");
  await expect(screen).toContainText(/42é 1\d\d/);

  // A title, a link, a colour of 24 bits, and markup.
  await enter(String.raw`printf '\e]0;hijacked\a\e]8;;http://link.test\alink\e]8;;\a \e[38;2;255;170;200mpink\e[0m %s\n' '${HOSTILE}'`);
  await expect(screen).toContainText(`link pink ${HOSTILE}`);
  await expect(screen.getByText("pink", { exact: true })).toHaveCSS("color", "rgb(255, 170, 200)");
  await screen.getByText(/^link\s*$/).click({ force: true });
  await expect(page).toHaveTitle(`${id} · Sandfleet`);

  await enter("echo '<h1>inside</h1>' >index.html; python3 -m http.server 8000 --bind 127.0.0.1");
  await expect(screen).toContainText("Serving HTTP");
  await page.keyboard.press("Shift+Tab");
  await expect(button(page, "End it")).toBeFocused();

  await link(page, "Ports").click();
  await button(page, "Get its link").click();
  const origin = fleet.url.replace("127.0.0.1", `8000-${id}.localhost`);
  watch.origins.add(origin);
  const [tab] = await Promise.all([context.waitForEvent("page"), link(page, "Open port 8000").click()]);
  await expect(tab.getByRole("heading")).toHaveText("inside");
  expect(await tab.evaluate(() => [location.origin, opener === null, sessionStorage.length, localStorage.length])).toEqual([
    origin,
    true,
    0,
    0,
  ]);
  await tab.close();

  // The shell has gone on, and its output is replayed.
  await page.goBack();
  await expect(screen).toContainText('"GET / HTTP/1.1" 200');
  await page.keyboard.press("Control+c");
  await expect(screen).toContainText("Keyboard interrupt");
  await enter("exit 7");
  await expect(region(page, "Terminal").getByRole("status")).toHaveText("It exited with 7.");
});

test("files are browsed, read, uploaded, downloaded and deleted, whatever their names", async ({ page, open, fleet }) => {
  const [folder, name] = ["a b%2F#?&", `<img src=x onerror=alert(1)><b id="injected">.html`];
  const id = await fleet.session("acme", {}, `mkdir '${folder}'; echo '${HOSTILE}' >'${folder}/${name}'; seq 1000000 >big`);
  await open("acme", `sessions/${id}/files`);
  await link(page, "big").click();
  await expect(region(page, "Files")).toContainText("This is only the first 2 MiB.");
  await page.goBack();
  await link(page, folder).click();
  await link(page, name).click();
  await page.reload();
  await expect(page.getByRole("group", { name: "The file's content" })).toHaveText(HOSTILE);
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Download").click()]);
  expect(await text(await download.createReadStream())).toBe(`${HOSTILE}\n`);

  await link(page, folder).click();
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), button(page, "Upload").click()]);
  await chooser.setFiles({ name: "notes.json", mimeType: "application/json", buffer: Buffer.from("[42]") });
  await expect(rows(page)).toHaveCount(2);
  expect(await fleet.call("acme", "GET", `sessions/${id}/files/${encodeURIComponent(folder)}/notes.json`)).toEqual([42]);
  await confirm(page, button(page, `Delete ${name}`), "Delete it");
  await expect(rows(page)).toHaveText([/notes\.json/]);
});

test("a session is paused from its terminal, resumed, saved, forked, rolled back and deleted", async ({ page, open, fleet }) => {
  const id = await fleet.session("acme", { labels: { family: HOSTILE } }, "echo 1 >n");
  await open("acme", `sessions/${id}/terminal`);
  await button(page, "Open a shell").click();
  await expect(page.locator(".xterm-rows")).toContainText("$");
  await button(page, "Pause").click();
  await button(page, "Resume").waitFor();
  for (const tab of ["Files", "Summary"]) {
    await link(page, tab).click();
    await expect(page.getByRole("main")).toContainText("The session is paused");
  }
  expect(await fleet.call("acme", "GET", `sessions/${id}`)).toMatchObject({ state: "paused" });
  await button(page, "Resume").click();
  await button(page, "Pause").waitFor();

  await button(page, "Snapshot").click();
  await page.getByLabel("Name (optional)").fill(HOSTILE);
  await page.keyboard.press("Enter");
  const family = page.getByRole("list", { name: "Lineage" }).getByRole("listitem");
  await expect(family).toContainText(["this session", HOSTILE]);
  await confirm(page, button(page, "Fork"), "Fork it");
  await expect(family).toContainText(["this session", HOSTILE, "fork"]);

  await fleet.call("acme", "PUT", `sessions/${id}/files/n`, [2]);
  await confirm(page, button(page, `Roll back to ${HOSTILE}`), "Roll it back");
  expect(await fleet.call("acme", "GET", `sessions/${id}/files/n`)).toBe(1);
  await confirm(page, button(page, "Delete"), "Delete it");
  await page.getByRole("searchbox").fill("family=");
  await expect(rows(page)).toContainText([`family=${HOSTILE}`]);
  await expect(page.getByTitle(id, { exact: true })).toBeHidden();

  await link(page, "Snapshots").click();
  await button(page, `Start a session from ${HOSTILE}`).click();
  await link(page, "Lineage").click();
  await expect(family).toContainText(["ended", HOSTILE, "started from it · this session", "fork"]);
  expect(await family.evaluateAll((members) => members.map((member) => member.ariaLevel))).toEqual(["1", "2", "3", "2"]);
  await confirm(page, button(page, `Delete ${HOSTILE}`), "Delete it");
  await expect(page.getByText("It has no snapshots or forks yet")).toBeVisible();
});

test("an operator looks into a tenant's session, and deletes it", async ({ page, open, fleet }) => {
  const id = await fleet.session("globex", {}, "touch runaway");
  await open("ops", "sessions?tenant=globex");
  await page.getByTitle(id, { exact: true }).click();
  await link(page, "Files").click();
  await expect(link(page, "runaway")).toBeVisible();
  await confirm(page, button(page, "Delete"), "Delete it");
  expect(await fleet.call<{ sessions: Session[] }>("globex", "GET", "sessions")).toEqual({ sessions: [] });
});
