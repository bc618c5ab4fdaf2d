import { button, confirm, expect, expectPlot, HOSTILE, link, region, rows, test } from "./fixtures";

test("executions are searched, filtered and paged, under addresses that can be shared", async ({ page, open, fleet }) => {
  const labels = { batch: "paged" };
  await fleet.call("acme", "POST", "batches", { executions: Array.from({ length: 52 }, () => ({ code: "pass", labels })) });
  const failed = await fleet.run("acme", { code: "1 / 0", labels });
  await open("acme", "executions");
  const search = page.getByRole("searchbox");
  await search.waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type("batch=paged\n");
  await expect(link(page, "Remove the filter batch=paged")).toBeVisible();
  await expect(page.locator("[aria-busy=true]")).toHaveCount(0);
  await expect(rows(page)).toHaveCount(50);
  await link(page, "Older").click();
  await expect(rows(page)).toHaveCount(3);

  await page.getByLabel("Status").selectOption("error");
  await page.getByLabel("Time").selectOption("1h");
  await expect(page).toHaveURL(/executions\?label=batch%3Dpaged&status=error&since=1h$/);
  await page.reload();
  await expect(rows(page)).toHaveText([/ZeroDivisionError: division by zero/]);

  await search.fill("no such words");
  await search.press("Enter");
  await link(page, "Clear the filters").click();
  await search.fill("zerodivision");
  await search.press("Enter");
  await expect(rows(page)).toHaveText([/ZeroDivisionError/]);
  await search.fill(failed.id);
  await search.press("Enter");
  await expect(page.getByRole("heading", { name: failed.id })).toBeVisible();
});

test("an execution shows its code, output, plot, timing and trace id, and hostile text stays text", async ({ page, open, fleet }) => {
  const code = `import matplotlib.pyplot as plt\ntext = '${HOSTILE}'\nprint("\\033[31m" + text)\nplt.plot([1, 2])\nplt.show()\nopen(text[:28], "w").close()\nraise ValueError(text)`;
  const label = `${HOSTILE.replaceAll("=", ":")}=${HOSTILE}`;
  const result = await fleet.run("acme", { code, labels: { [HOSTILE.replaceAll("=", ":")]: HOSTILE }, collect: ["<*"] });
  await open("acme", `executions?label=${encodeURIComponent(label)}`);
  await expect(rows(page)).toContainText([`ValueError: ${HOSTILE}${label}`]);
  await page.getByTitle(result.id, { exact: true }).click();

  await expect(region(page, "Code")).toContainText(`text = '${HOSTILE}'`);
  const output = region(page, "Output");
  await expect(output.locator(".stdout")).toHaveText(HOSTILE);
  await expect(output.locator(".stderr")).toContainText(`ValueError: ${HOSTILE}`);
  await expectPlot(output);
  await expect(button(output, HOSTILE.slice(0, 28))).toBeVisible();
  await expect(region(page, "Timing")).toContainText(/Queued.*Starting.*Running.*Peak memory/);
  await expect(region(page, "Details")).toContainText(result.trace_id!);
  await expect(region(page, "Details")).toContainText(label);

  await button(page, "Open in the playground").click();
  await expect(page.getByRole("textbox", { name: "Code", exact: true })).toContainText("raise ValueError(text)");
});

test("a graded job opens at its first wrong case", async ({ page, open, fleet }) => {
  const cases = [
    { stdin: "2", expected: "4" },
    { stdin: "3", expected: "<i>ten</i>" },
    { stdin: "4", expected: "16" },
  ];
  const { id } = await fleet.run("acme", { code: "print(int(input()) ** 2)", cases });
  await open("acme", `executions/${id}`);
  const card = region(page, "Cases");
  await expect(card).toContainText(/2 of 3 passed.*Case 2.*wrong answer.*Expected<i>ten<\/i>Got9/);
  await link(card, "Case 3: ok").click();
  await expect(card.getByRole("group", { name: "Output of case 3" })).toHaveText("16");
});

test("an operator cancels a tenant's running job", async ({ page, open, fleet }) => {
  const { id } = await fleet.run("globex", { command: ["sleep", "600"], limits: { timeout_ms: 600_000 } }, false);
  await open("ops", "executions?status=queued,running");
  await page.getByLabel("Tenant").selectOption("globex");
  await expect(rows(page)).toHaveText([/running.*globex/]);
  await confirm(page, button(page, `Cancel ${id}`), "Cancel it");
  await expect(page.getByText("No execution matches")).toBeVisible();
  expect(await fleet.call("globex", "GET", `executions/${id}`)).toMatchObject({ status: "canceled" });
});
