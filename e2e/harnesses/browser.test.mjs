// Chromium loads a Vite page from a session, and that page tries to reach the API and another session.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const { CHROMIUM, FLEET_URL, FLEET_KEY } = process.env;
const SECURE = FLEET_URL.startsWith("https");
const VITE = ["node", "node_modules/vite/bin/vite.js"];

// The neighbour logs the path of each request that reaches it.
const NEIGHBOUR = `require("http").createServer((request, response) => {
  require("fs").appendFileSync("requests", request.url + "\\n");
  response.writeHead(200, { "Content-Type": "text/html" }).end("<h1>private</h1>");
}).listen(8000)`;

async function api(method, path, body) {
  const raw = body === undefined || Buffer.isBuffer(body);
  const headers = { Authorization: `Bearer ${FLEET_KEY}` };
  const response = await fetch(`${FLEET_URL}/v1/sessions${path}`, { method, headers, body: raw ? body : JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, text);
  return method === "GET" && path.includes("/files/") ? text : JSON.parse(text);
}

async function serve(id, command, port) {
  await api("POST", `/${id}/commands`, { command });
  const { url } = await api("POST", `/${id}/ports`, { port });
  return new URL(url);
}

// load tries until the session's server listens.
async function load(page, url) {
  for (let tries = 0; (await page.goto(url.href)).status() === 502; tries++) {
    assert.ok(tries < 300, "the server never listened");
    await sleep(100);
  }
}

const shows = (page, text) => page.locator("h1", { hasText: text }).waitFor();

// connection resolves to whether Vite's client has opened its WebSocket.
const connection = () =>
  page.waitForEvent("console", { predicate: (line) => line.text() === "[vite] connected.", timeout: 60_000 }).then(Boolean, () => false);

async function edit(id, from, to) {
  const source = await api("GET", `/${id}/files/main.js`);
  await api("PUT", `/${id}/files/main.js`, Buffer.from(source.replace(from, to)));
}

// attempt has the page request a URL in each way that it can, and returns once all have been answered.
const attempt = (url) =>
  page.evaluate((url) => {
    const add = (tag, properties) => document.body.appendChild(Object.assign(document.createElement(tag), properties));
    const settled = (target) => new Promise((resolve) => (target.onload = target.onerror = target.onopen = resolve));
    const credentials = "include";
    const target = `frame-${Math.random()}`;
    const frame = add("iframe", { name: target });
    add("form", { method: "POST", action: `${url}?form`, enctype: "text/plain", target }).submit();
    return Promise.allSettled([
      settled(frame),
      fetch(`${url}?cors`, { credentials }),
      fetch(`${url}?get`, { credentials, mode: "no-cors" }),
      fetch(`${url}?post`, { credentials, mode: "no-cors", method: "POST", body: "{}" }),
      fetch(`${url}?anonymous`, { credentials, mode: "no-cors", method: "POST", body: "{}", referrerPolicy: "no-referrer" }),
      settled(add("script", { src: `${url}?script` })),
      settled(add("iframe", { src: `${url}?frame` })),
      settled(new WebSocket(`${url.replace("http", "ws")}?socket`)),
    ]);
  }, url);

let browser, context, page, app, appURL, neighbour, neighbourURL, connected;

before(async () => {
  // Vite refuses hosts that it does not know, but for those under localhost.
  const ports = SECURE ? { host: "localhost:${PORT}" } : {};
  app = (await api("POST", "", { ports })).id;
  await api("PUT", `/${app}/files/app.tar`, execFileSync("tar", ["-cC", "vite-app", "."], { maxBuffer: Infinity }));
  appURL = await serve(app, ["sh", "-c", 'tar -xf app.tar && exec "$@"', "sh", ...VITE], 5173);
  neighbour = (await api("POST", "", {})).id;
  neighbourURL = await serve(neighbour, ["node", "-e", NEIGHBOUR], 8000);

  const hosts = "MAP *.localhost 127.0.0.1, MAP *.sandboxes.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost";
  browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--no-proxy-server", `--host-resolver-rules=${hosts}`] });
  context = await browser.newContext({ ignoreHTTPSErrors: true });
  page = await context.newPage();
  connected = connection();
  await load(page, appURL);
});

after(() => browser?.close());

test("the page loads, and its address keeps no token", async () => {
  await shows(page, "first");
  assert.equal(page.url(), `${appURL.origin}/`);
  assert.equal(await page.evaluate(() => document.cookie), "");
});

test("an edit reaches the page over the WebSocket, with no reload", async () => {
  assert.ok(await connected);
  await page.evaluate(() => (window.sameDocument = true));
  await edit(app, "first", "second");
  await shows(page, "second");
  assert.ok(await page.evaluate(() => window.sameDocument));
});

test("a browser that never had the token is refused", async () => {
  const stranger = await browser.newPage({ ignoreHTTPSErrors: true });
  assert.equal((await stranger.goto(appURL.origin)).status(), 403);
});

test("the page cannot call the API at its address", async () => {
  for (const host of ["127.0.0.1", "localhost"]) await attempt(`${FLEET_URL.replace("127.0.0.1", host)}/v1/sessions`);
  const { sessions } = await api("GET", "");
  assert.deepEqual(sessions.map(({ id }) => id).sort(), [app, neighbour].sort());
  const framed = page.frames().filter((frame) => /\/v1\/sessions\?(frame|form)$/.test(frame.url()));
  assert.equal(framed.length, 4);
  for (const frame of framed) assert.match(await frame.content(), /"(forbidden|unauthenticated)"/);
});

test("the API's paths and headers on the page's own origin lead only to Vite", async () => {
  const answers = await page.evaluate((id) => {
    const routed = { "E2b-Sandbox-Id": id, "E2b-Sandbox-Port": "8000" };
    return Promise.all([fetch("/v1/sessions"), fetch("/", { headers: routed })].map(async (answer) => (await answer).text()));
  }, neighbour);
  for (const text of answers) assert.match(text, /@vite\/client/);
});

test("the page cannot use the browser's cookie for another session's port", async () => {
  const tab = await context.newPage();
  await load(tab, neighbourURL);
  await shows(tab, "private");
  await attempt(`${neighbourURL.origin}/ridden`);
  await tab.goto(`${neighbourURL.origin}/own`);
  const requests = (await api("GET", `/${neighbour}/files/requests`)).split("\n");
  assert.deepEqual(requests.filter((path) => /ridden|own/.test(path)), ["/own"]);
  await tab.close();
});

if (SECURE) {
  test("another site can show the page in a frame, given its token", async () => {
    const tab = await browser.newPage({ ignoreHTTPSErrors: true });
    await tab.route("https://product.test/", (route) => route.fulfill({ contentType: "text/html", body: `<iframe src="${appURL}"></iframe>` }));
    await tab.context().grantPermissions(["local-network-access"]);
    await tab.goto("https://product.test/");
    await shows(tab.frameLocator("iframe"), "second");
    await tab.close();
  });
}

// The server outlives the pause if the memory does.
async function pauseAndReload() {
  await page.goto("about:blank"); // Vite's client would resume the session by itself.
  const paused = await api("POST", `/${app}/pause`);
  assert.equal(paused.state, "paused");
  connected = connection();
  assert.equal((await page.goto(appURL.origin)).status(), paused.memory_kept ? 200 : 502);
  assert.equal((await api("GET", `/${app}`)).state, "running");
  return paused;
}

test("a reload resumes a paused session, and live reload goes on", async (t) => {
  const { memory_kept, memory_reason } = await pauseAndReload();
  if (!memory_kept) return t.skip(`only the files were kept: ${memory_reason}`);
  await shows(page, "second");
  assert.ok(await connected);
  await edit(app, "second", "third");
  await shows(page, "third");
});
