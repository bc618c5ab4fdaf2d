import { execFileSync } from "node:child_process";
import { createServer, request } from "node:http";
import { createServer as createSecureServer } from "node:https";

import type { Result } from "../src/api/types";
import { button, expect, HOSTILE, link, listen, region, rows, test, write } from "./fixtures";
import { Fleet, keyOf, OPERATOR } from "./fleet";

test("a key signs in and out, and a tenant sees none of another's work", async ({ page, fleet }) => {
  const labels = { owner: "acme-only" };
  const job = await fleet.run("acme", { code: "print('private')", labels });
  const session = await fleet.session("acme", { labels });
  await fleet.call("acme", "POST", `sessions/${session}/snapshots`, { name: "acme-only" });
  const signIn = async (key: string): Promise<void> => {
    await page.getByLabel("API key").fill(key);
    await page.keyboard.press("Enter");
  };
  await page.goto(`${fleet.console}executions?label=owner%3Dacme-only`);
  await signIn("not a key");
  await expect(page.getByRole("alert")).toContainText("does not know this key");
  await signIn(` ${keyOf("acme")} `);
  await expect(rows(page)).toHaveCount(1);
  expect(await page.evaluate(() => [localStorage.length, document.cookie])).toEqual([0, ""]);

  await button(page, "Sign out").click();
  expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
  await signIn(keyOf("globex"));
  await expect(page.getByText("No execution matches")).toBeVisible();
  const nothing = {
    "executions?tenant=acme": "No execution matches",
    [`executions/${job.id}`]: "It is not here",
    "sessions?tenant=acme": "No sessions",
    [`sessions/${session}/files`]: "It is not here",
    snapshots: "No snapshots",
  };
  for (const [view, words] of Object.entries(nothing)) {
    await page.goto(fleet.console + view);
    await expect(page.getByRole("main")).toContainText(words);
  }
});

test("where only operators have keys, the console opens without one, and takes theirs", async ({ page, watch }) => {
  const fleet = await Fleet.start(OPERATOR);
  watch.origins.add(fleet.url);
  try {
    await page.goto(`${fleet.console}executions`);
    await button(page, "Use a key").click();
    await page.getByLabel("API key").fill("not a key");
    await button(page, "Sign in").click();
    await expect(page.getByRole("alert")).toContainText("does not know this key");
    await page.getByLabel("API key").fill(keyOf("ops"));
    await page.getByLabel("Keep it on this device").check();
    await button(page, "Sign in").click();
    await button(page, "Sign out").waitFor();
    const tab = await page.context().newPage();
    await tab.goto(page.url());
    await expect(tab.getByLabel("Tenant")).toContainText("default");
  } finally {
    await fleet.stop();
  }
});

test("a program's HTML and SVG are shown, and can run and reach nothing", async ({ page, open, fleet, watch }) => {
  let connections = 0;
  const canary = createServer((_, response) => response.end()).on("connection", () => connections++);
  const out = `http://127.0.0.1:${await listen(canary)}`;
  const html = `<h1 style="color: rgb(1, 2, 3)">shown</h1>${HOSTILE}</b><script>fetch("${out}"); parent.alert(1)</script><img src="${out}/img">
    <meta http-equiv="refresh" content="0;${out}/refresh"><link rel="preconnect" href="${out}"><iframe src="${out}/frame"></iframe>
    <a href="${out}/link">a link</a><form action="${out}/form"><button>a form</button></form><svg><image href="/v1/fleet"/></svg>
    <p style="background: url(${out}/style)">styled</p>`;
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="33" height="9" onload="alert(1)"><script>alert(2)</script><image href="${out}/svg"/></svg>`;
  const show = (kind: string, text: string): string =>
    `display(type("Rich", (), {"_repr_${kind}_": lambda self: ${JSON.stringify(text)}})())`;
  const session = await fleet.session("acme");
  const { id } = await fleet.call<Result>("acme", "POST", `sessions/${session}/executions`, {
    code: `${show("html", html)}\n${show("svg", svg)}`,
  });

  await open("acme", `executions/${id}`);
  await expect(region(page, "Output").locator("img")).toHaveJSProperty("naturalWidth", 33);
  await expect(page.locator("iframe")).toHaveAttribute("sandbox", "allow-scripts");
  const frame = page.frameLocator("iframe");
  await expect(frame.getByRole("heading")).toHaveCSS("color", "rgb(1, 2, 3)");
  await frame.getByText("a link").click();
  await frame.getByText("a form").click();

  // Even a script that got into the frame would be shut in.
  const reach = await frame.locator("body").evaluate(
    async (_, addresses) => {
      const attempts = [
        () => parent.document.title,
        () => sessionStorage.length,
        ...addresses.map((address) => () => fetch(address, { mode: "no-cors" })),
      ];
      return [origin, ...(await Promise.allSettled(attempts.map(async (attempt) => attempt()))).map(({ status }) => status)];
    },
    [out, `${fleet.url}/v1/fleet`],
  );
  expect(reach).toEqual(["null", "rejected", "rejected", "rejected", "rejected"]);
  await expect(frame.getByRole("heading")).toHaveText("shown");
  await page.goto("about:blank");
  expect(connections).toBe(0);
  // The frame's policy has refused these, as it should.
  watch.faults = watch.faults.filter(
    (fault) => !/^(policy|request): .*(inline event handler.*script-src .nonce|\/style|\/v1\/fleet|127\.0\.0\.1:\d+\/?['.])/s.test(fault),
  );
});

test("another site can neither call the API nor frame the console", async ({ page, fleet, watch }) => {
  const site = createServer((_, response) => response.setHeader("Content-Type", "text/html").end("<h1>elsewhere</h1>"));
  const origin = `http://localhost:${await listen(site)}`;
  watch.origins.add(origin);
  await page.goto(origin);
  const url = `${fleet.url}/v1/executions`;
  const init = { method: "POST", body: '{"code": "", "labels": {"from": "elsewhere"}}' };
  const keyed = await page.evaluate(
    ([url, init, key]) =>
      fetch(url, { ...init, headers: { Authorization: `Bearer ${key}` } }).then(
        () => "sent",
        () => "refused",
      ),
    [url, init, keyOf("acme")] as const,
  );
  expect(keyed).toBe("refused");
  const [answer] = await Promise.all([
    page.waitForResponse(url),
    page.evaluate(([url, init]) => void fetch(url, { ...init, mode: "no-cors" }), [url, init] as const),
  ]);
  expect(answer.status()).toBe(403);
  expect(await fleet.call("ops", "GET", "executions?label=from=elsewhere")).toEqual({ executions: [] });

  await page.evaluate((src) => void document.body.append(Object.assign(document.createElement("iframe"), { src })), fleet.console);
  await expect.poll(() => watch.faults.join()).toContain("frame-ancestors 'none'");
  watch.faults = watch.faults.filter((fault) => !fault.includes("frame-ancestors"));
});

test("the console works behind a TLS proxy that rewrites the Host", async ({ page, fleet, watch }) => {
  const pem = execFileSync(
    "openssl",
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=fleet.test".split(" "),
    { stdio: "pipe" },
  );
  const proxy = createSecureServer({ key: pem, cert: pem }, (asked, answer) => {
    const onward = request(fleet.url + asked.url, { method: asked.method, headers: { ...asked.headers, host: new URL(fleet.url).host } });
    asked.pipe(
      onward.on("response", (got) => got.pipe(answer.writeHead(got.statusCode!, got.headers))).on("error", () => answer.destroy()),
    );
  });
  const origin = `https://fleet.test:${await listen(proxy)}`;
  watch.origins.add(origin);
  await page.goto(`${origin}/console`);
  await page.getByLabel("API key").fill(keyOf("globex"));
  await button(page, "Sign in").click();
  await write(page, "Code", "print(6 * 7)");
  await button(page, "Run").click();
  await link(page, "Details").waitFor();
  await expect(page.getByRole("group", { name: "What the program showed" })).toHaveText("42");
  await expect(region(page, "The same call from your code")).toContainText(`${origin}/v1/executions`);
});
