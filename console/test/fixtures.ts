import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";

import { test as base, expect, type Locator, type Page } from "@playwright/test";

import { Fleet, keyOf, POLICY, type Who } from "./fleet";

export { expect };

/** What runs, or loads something, if it is ever taken for HTML. */
export const HOSTILE = `<img src=x onerror=alert(1)><script>alert(2)</script><b id="injected">`;

interface Watch {
  /** What has gone wrong. A test fails unless this is empty at its end. */
  faults: string[];
  /** Those that the browser may call. */
  origins: Set<string>;
}

interface Fixtures {
  watch: Watch;
  /** Opens a view with someone's key. */
  open: (who: Who, view: string) => Promise<void>;
}

export const test = base.extend<Fixtures, { fleet: Fleet }>({
  fleet: [
    async ({ browserName }, use) => {
      expect(browserName).toBe("chromium");
      const fleet = await Fleet.start(POLICY);
      await use(fleet);
      await fleet.stop();
    },
    { scope: "worker" },
  ],

  watch: [
    async ({ context, page, fleet }, use) => {
      const watch: Watch = { faults: [], origins: new Set([fleet.url]) };
      context.on("weberror", (error) => watch.faults.push(`error: ${error.error().stack}`));
      context.on(
        "console",
        (line) => void (/Content.Security.Policy|Trusted|sandboxed/i.test(line.text()) && watch.faults.push(`policy: ${line.text()}`)),
      );
      context.on("dialog", (dialog) => {
        watch.faults.push(`dialog: ${dialog.message()}`);
        void dialog.dismiss();
      });
      context.on("request", (request) => {
        if (!watch.origins.has(new URL(request.url()).origin)) watch.faults.push(`request: ${request.url()}`);
        if (request.url().includes("secret-key")) watch.faults.push(`key: ${request.url()}`);
      });
      await use(watch);
      expect(await page.locator("#injected").count()).toBe(0);
      expect(watch.faults).toEqual([]);
    },
    { auto: true },
  ],

  open: async ({ page, fleet }, use) => {
    await use(async (who, view) => {
      // Later scripts run later, and so the latest key wins.
      await page.addInitScript(
        (key) => void (location.pathname.startsWith("/console/") && window === top && sessionStorage.setItem("sandfleet.key", key)),
        keyOf(who),
      );
      await page.goto(fleet.console + view);
    });
  },
});

export const button = (within: Page | Locator, name: string): Locator => within.getByRole("button", { name, exact: true });
export const link = (within: Page | Locator, name: string): Locator => within.getByRole("link", { name, exact: true });
export const region = (page: Page, name: string): Locator => page.getByRole("region", { name, exact: true });
export const rows = (page: Page): Locator => page.locator("tbody tr");

/** Waits for a plot that the browser could decode. */
export async function expectPlot(within: Locator): Promise<void> {
  await expect
    .poll(() => within.getByRole("img", { name: /Figure/ }).evaluate((image: HTMLImageElement) => image.naturalWidth))
    .toBeGreaterThan(100);
}

/** Presses a button, and then the one in its dialog. */
export async function confirm(page: Page, opener: Locator, verb: string): Promise<void> {
  await opener.click();
  await button(page.getByRole("dialog"), verb).click();
  await expect(page.getByRole("dialog")).toBeHidden();
}

/** Replaces an editor's text, as pasting does. */
export async function write(page: Page, editor: string, text: string): Promise<void> {
  const box = page.getByRole("textbox", { name: editor, exact: true });
  await box.press("ControlOrMeta+a");
  await box.evaluate((element, pasted) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", pasted);
    element.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
  }, text);
}

/** Starts a server on loopback, and returns its port. */
export async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return (server.address() as AddressInfo).port;
}
