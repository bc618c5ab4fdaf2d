import axe from "axe-core";

import { button, expect, link, test } from "./fixtures";

test("every view fits a phone, and passes axe's checks in one of the themes", async ({ page, open, fleet }) => {
  const labels = { long: "x".repeat(200) };
  const job = await fleet.run("acme", { code: `print("${"y".repeat(500)}")`, labels, cases: [{ expected: "y" }] });
  const session = await fleet.session("acme", { labels }, `touch ${"z".repeat(200)}`);
  await fleet.call("acme", "POST", `sessions/${session}/snapshots`, { name: "n".repeat(128) });
  const views = {
    "": ".snippet .cm-editor",
    overview: ".workers",
    executions: "tbody",
    [`executions/${job.id}`]: ".cm-editor",
    sessions: "tbody",
    [`sessions/${session}/files`]: "tbody",
    snapshots: ".tree",
    images: "tbody, .empty",
    tenants: ".meters",
  };
  await page.setViewportSize({ width: 360, height: 700 });
  await open("ops", "nowhere");
  await link(page, "Go to the playground").waitFor();
  await page.evaluate(axe.source);
  for (const [index, [view, ready]] of Object.entries(views).entries()) {
    await button(page, `Use the ${index % 2 ? "light" : "dark"} theme`).click();
    await page.evaluate((address) => {
      history.pushState(null, "", address);
      dispatchEvent(new PopStateEvent("popstate"));
    }, fleet.console + view);
    await page.locator(ready).first().waitFor();
    expect(await page.evaluate(() => document.documentElement.scrollWidth), view).toBeLessThanOrEqual(360);
    const { violations } = await page.evaluate(() =>
      (window as unknown as { axe: typeof axe }).axe.run({ resultTypes: ["violations"], preload: false }),
    );
    expect(violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${view}: ${id}: ${html}`))).toEqual([]);
  }
});

test("the keyboard alone leads to a view, and out of the editor and a dialog", async ({ page, open }) => {
  await open("acme", "");
  await page.getByRole("textbox", { name: "Code", exact: true }).focus();
  await page.keyboard.press("Escape");
  await page.keyboard.press("Tab");
  await expect(page.getByText("Input", { exact: true })).toBeFocused();

  await page.keyboard.press("Control+k");
  await expect(page.getByRole("dialog").getByRole("textbox")).toBeFocused();
  await page.keyboard.insertText("sess");
  await page.keyboard.press("Enter");
  await expect(page).toHaveTitle("Sessions · Sandfleet");
  await expect(page.getByRole("main")).toBeFocused();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("dialog", { name: "Start a session" })).toBeVisible();
  await page.keyboard.press("Escape");
  await expect(button(page, "New session")).toBeFocused();
});
