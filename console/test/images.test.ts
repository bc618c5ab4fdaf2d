import { readFileSync } from "node:fs";

import { button, confirm, expect, HOSTILE, link, region, rows, test, write } from "./fixtures";

test("an image is built with a live log, which is kept, as is that of a failure", async ({ page, open, fleet }) => {
  const files = [{ path: "sh", base64: readFileSync("/bin/busybox", "base64"), mode: "0755" }];
  await fleet.call("acme", "POST", "images", { name: "shell", dockerfile: "FROM scratch\nCOPY sh /bin/sh", files });
  await open("acme", "images");
  await link(page, "Build an image").click();
  await page.getByLabel("Name").fill("tasks/greeter:v1");
  const log = page.getByRole("group", { name: "Build log" });

  await write(page, "Dockerfile", `FROM shell\nRUN echo 'said: ${HOSTILE}' $((6 * 7)); exit 3`);
  await button(page, "Build").click();
  await expect(page.getByRole("alert")).toContainText("3");
  await expect(log).toContainText(`said: ${HOSTILE} 42`);
  expect(await fleet.call("acme", "GET", "build-logs/tasks%2Fgreeter:v1")).toMatchObject({ status: "error" });

  await write(page, "Dockerfile", `FROM shell\nRUN echo 'said: ${HOSTILE}' $((6 * 9))`);
  await button(page, "Build").click();
  await link(page, "Open the image").click();
  await expect(region(page, "Latest build")).toContainText(`said: ${HOSTILE} 54`);

  await open("globex", "images/tasks%2Fgreeter:v1?tenant=acme");
  await expect(page.getByRole("alert")).toContainText("It is not here");

  await open("ops", "images?tenant=acme");
  await link(page, "tasks/greeter:v1").click();
  await expect(log).toContainText(`said: ${HOSTILE} 54`);
  await confirm(page, button(page, "Delete"), "Delete it");
  await page.getByLabel("Tenant").selectOption("acme");
  await expect(rows(page)).toHaveText([/^shell/]);
});
