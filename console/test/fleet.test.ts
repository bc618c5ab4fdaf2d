import { button, confirm, expect, link, region, test } from "./fixtures";
import { WORKER } from "./fleet";

test("a tenant's use stands against its quotas, and a refusal names the rule", async ({ page, open, fleet }) => {
  const ids = [await fleet.session("globex"), await fleet.session("globex")];
  await open("globex", "tenants");
  await expect(page.getByRole("meter", { name: "Sessions" })).toHaveAttribute("aria-valuetext", "2 of 2");
  await expect(page.getByRole("main").getByRole("heading", { level: 2 })).toHaveText(["globex"]);
  await link(region(page, "globex"), "Sessions").click();
  await button(page, "New session").click();
  await button(page, "Start it").click();
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("max_sessions");

  await open("ops", "tenants");
  await expect(region(page, "globex").getByRole("meter", { name: "Running" })).toHaveAttribute("aria-valuetext", "2 of 4");
  await expect(region(page, "acme")).toContainText("CPU time");
  for (const id of ids) await fleet.call("globex", "DELETE", `sessions/${id}`);
});

test("the overview charts the fleet and says what is wrong, and an operator cordons and drains", async ({ page, open, fleet }) => {
  await open("ops", "overview");
  const worker = page.getByRole("listitem", { name: WORKER });
  await expect(worker).toContainText(/ready.*of 4 slots.*process · host/);
  await button(worker, "Cordon").click();
  await expect(worker).toContainText("cordoned");
  const { id } = await fleet.run("acme", { code: "while True: pass", limits: { timeout_ms: 1 } }, false);
  await expect(region(page, "What is wrong")).toContainText("The process tier has 1 job waiting, and no worker that takes any.");
  await expect(region(page, "Backlog")).toContainText("1 waiting");

  await button(worker, "Uncordon").click();
  expect(await fleet.call("acme", "GET", `executions/${id}?wait=true`)).toMatchObject({ status: "timeout" });
  await expect(link(region(page, "Verdicts"), "1 over a limit")).toBeVisible();
  await expect(region(page, "Latency")).toContainText(/\d m?s latest median/);
  for (const chart of ["Throughput", "Latency", "Backlog", "Verdicts"]) await expect(region(page, chart).locator("canvas")).toBeVisible();

  const session = await fleet.session("acme");
  await confirm(page, button(worker, "Drain"), "Drain it");
  await expect.poll(() => fleet.call("acme", "GET", `sessions/${session}`)).toMatchObject({ state: "paused" });
  await button(worker, "Uncordon").click();
  await expect(worker).toContainText("ready");

  await open("acme", "overview");
  await expect(worker).toContainText("ready");
  await expect(worker.getByRole("button")).toHaveCount(0);
});

test("a hidden tab stops asking", async ({ page, open }) => {
  await page.clock.install();
  await open("acme", "overview");
  await page.getByRole("listitem", { name: WORKER }).waitFor();
  // A headless browser hides no tab. Calls are counted where they are made, so that none is in flight uncounted.
  const show = (visibilityState: string): Promise<void> =>
    page.evaluate((value) => {
      Object.defineProperty(document, "visibilityState", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
    }, visibilityState);
  await show("hidden");
  await page.clock.runFor(100);
  const calls = await page.evaluateHandle(() => {
    const [made, send] = [{ count: 0 }, fetch];
    window.fetch = (...args) => (made.count++, send(...args));
    return made;
  });
  await page.clock.runFor(30_000);
  expect(await calls.jsonValue()).toEqual({ count: 0 });
  await show("visible");
  await expect.poll(async () => (await calls.jsonValue()).count).toBeGreaterThan(0);
});
