import { once } from "node:events";
import { chmodSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { createServer as createSite } from "node:http";
import { connect, createServer, type Server } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ROUTES } from "../../src/engine/dashboard/routes.ts";
import { launchBrowser } from "../rig/browser.ts";
import { night } from "../support/night.ts";
import { makeProject } from "../support/project.ts";
import { append, askAsStranger, startDashboard, until } from "./dashboard-page.ts";

const REPORT = "file?task=7&path=claim/report.md";
const secretFileOf = ({ home }) => join(home, ".cache/loopwright/dashboard-secret");
const secretIn = ({ printed }) => new URL(printed).searchParams.get("secret");

let browser: Awaited<ReturnType<typeof launchBrowser>>;
beforeAll(async () => {
  browser = await launchBrowser();
});
afterAll(() => browser?.close());

async function newBrowser() {
  const page = await browser.newPage();
  onTestFinished(() => page.context().close());
  const shows = (selector: string) => until(async () => (await page.locator(selector).allInnerTexts()).join("\n"));
  return { page, shows };
}

async function withClaim() {
  const project = makeProject();
  await append(project, "7", night(10, [9]).records);
  await append(project, "7", [{ type: "pull-readied", at: new Date().toISOString() }], {
    "claim/report.md": "Holdout gain 3",
  });
  return project;
}

async function portOf(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

test("without the secret, every route is refused with what to do, the claim's report too", async () => {
  const dashboard = await startDashboard(await withClaim());
  const { url, cookie, ask } = dashboard;
  expect((await ask(url + REPORT)).body).toBe("Holdout gain 3");
  const [name] = cookie.split("=");
  const guesses = ["", `${name}=`, cookie.slice(0, -1), `${name}=${secretIn(dashboard)}`];
  for (const path of [...ROUTES.map((route) => route.slice(1)), REPORT, "?secret=", "?secret=0", "no-such-page"])
    for (const guess of guesses) {
      const { status, body, headers } = await askAsStranger(url + path, { headers: { cookie: guess } });
      expect([status, headers["set-cookie"]], path).toEqual([403, undefined]);
      expect(body).toContain('address that "loopwright dashboard" printed');
    }
  expect((await ask(url, { headers: { cookie: `${name}=tossed; ${cookie}; other=1` } })).status).toBe(200);
});

test("the printed address leaves a lasting cookie and a clean route, and a bookmark outlasts a restart", async () => {
  const project = await withClaim();
  const first = await startDashboard(project);
  const { page, shows } = await newBrowser();
  await page.goto(`${first.url}#task=7&round=1`);
  await shows("body").toContain("needs its secret");

  await page.goto(`${first.printed}#task=7&round=1`);
  await shows(".detail h2").toBe("Round 1");
  const bookmark = page.url();
  expect(bookmark).toBe(`${first.url}#task=7&round=1`);
  const [cookie] = await page.context().cookies();
  expect(cookie).toMatchObject({ httpOnly: true, sameSite: "Lax" });
  expect(cookie.expires).toBeGreaterThan(Date.now() / 1000 + 365 * 86_400);
  expect(cookie.value).not.toContain(secretIn(first));
  expect(statSync(secretFileOf(project)).mode & 0o777).toBe(0o600);

  await first.stop();
  await page.goto("about:blank");
  expect((await startDashboard(project, new URL(first.url).port)).printed).toBe(first.printed);
  await page.goto(bookmark);
  await shows(".detail h2").toBe("Round 1");
});

test("a tunnel, a second dashboard and a link from another site all work in one browser", async () => {
  const [near, far] = [await startDashboard(await withClaim()), await startDashboard(await withClaim())];
  const tunnel = createServer((socket) => {
    const onward = connect(Number(new URL(far.url).port), "127.0.0.1");
    for (const end of [socket, onward]) end.on("error", () => end.destroy());
    socket.pipe(onward).pipe(socket);
  });
  const tunnelled = `http://127.0.0.1:${await portOf(tunnel)}/`;
  const links = [near.printed, `${tunnelled}?secret=${secretIn(far)}`, near.url, tunnelled];
  const site = createSite((_, response) =>
    response
      .setHeader("content-type", "text/html")
      .end(links.map((link) => `<a href="${link}#task=7&round=1">link</a>`).join(" ")),
  );
  // To a browser, localhost and 127.0.0.1 are different sites.
  const elsewhere = `http://localhost:${await portOf(site)}/`;

  const { page, shows } = await newBrowser();
  for (const [index, link] of links.entries()) {
    await page.goto(elsewhere);
    await page.locator("a").nth(index).click();
    await shows(".detail h2").toBe("Round 1");
    expect(page.url()).toBe(`${new URL(link).origin}/#task=7&round=1`);
  }
});

test("dashboards that start together share one secret, and one that others could read is replaced", async () => {
  const project = makeProject();
  const [one, two] = await Promise.all([startDashboard(project), startDashboard(project)]);
  expect(secretIn(two)).toBe(secretIn(one));
  chmodSync(secretFileOf(project), 0o644);
  const third = await startDashboard(project);
  expect((await one.ask(third.url)).status).toBe(403);
});

test("where the secret cannot be stored, the dashboard still needs one", async () => {
  const project = makeProject();
  mkdirSync(secretFileOf(project), { recursive: true });
  writeFileSync(join(secretFileOf(project), "in the way"), "");
  const { url, ask, stop } = await startDashboard(project);
  expect([(await ask(url)).status, (await askAsStranger(url)).status]).toEqual([200, 403]);
  expect((await stop()).out).toContain("could not be stored");
});
