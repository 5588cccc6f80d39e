import { request } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, vi } from "vitest";
import { remoteAt } from "../../src/engine/base/git/git.ts";
import { Ledger } from "../../src/engine/ledger/ledger.ts";
import { recordSchema } from "../../src/engine/records/records.ts";
import { launchBrowser } from "../rig/browser.ts";

export const until = (look) => expect.poll(look, { timeout: 30_000, interval: 100 });

/** Starts the command, by default on a free port. `printed` has the secret, and `ask` its cookie. `stop` is Ctrl-C. */
export async function startDashboard(project, port = "0") {
  const { child, done, output } = project.start("dashboard", "--port", port);
  const stop = () => child.kill("SIGINT") && done;
  onTestFinished(async () => void (await stop()));
  await vi.waitUntil(() => output().includes("press Ctrl-C.\n") || child.exitCode !== null, { timeout: 30_000 });
  const [printed, url] = /(http:\S+\/)\S*/.exec(output()) ?? [];
  if (!url) throw new Error(output());
  const [cookie] = (await askAsStranger(printed)).headers["set-cookie"][0].split(";");
  const ask = (to: string, { headers = {}, ...options } = {}) =>
    askAsStranger(to, { ...options, headers: { cookie, ...headers } });
  return { url, printed, cookie, ask, stop, child };
}

/** One browser for a file. A page fails its test if it throws, breaks its own policy or asks another server. */
export function useBrowser() {
  let browser: Awaited<ReturnType<typeof launchBrowser>>;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser?.close());
  return async (url: string, options = {}) => {
    const context = await browser.newContext({ viewport: { width: 1400, height: 900 }, ...options });
    const page = await context.newPage();
    const [faults, requests]: string[][] = [[], []];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => /Content.Security.Policy/i.test(message.text()) && faults.push(message.text()));
    page.on("request", (made) => requests.push(made.url()));
    onTestFinished(async () => {
      await page.context().close();
      expect([...faults, ...requests.filter((made) => new URL(made).origin !== new URL(url).origin)]).toEqual([]);
    });
    await page.goto(url);
    const text = (selector: string) => until(async () => (await page.locator(selector).allInnerTexts()).join("\n"));
    return { page, requests, text };
  };
}

/** A request with any Host header, which `fetch` would not send. */
export function askAsStranger(url: string, options = {}): Promise<{ status: number; headers: object; body: string }> {
  return new Promise((resolve, reject) => {
    const sent = request(url, options, async (reply) => {
      const body = Buffer.concat(await reply.toArray()).toString();
      resolve({ status: reply.statusCode ?? 0, headers: reply.headers, body });
    });
    sent.on("error", reject).end();
  });
}

/** Appends to a task's ledger in the project, as the loop does. */
export async function append(project, task: string, records: object[], files = {}) {
  const ledger = new Ledger(remoteAt(join(project.dir, ".git"), join(project.root, "writer"), project.env), task);
  const exists = await ledger.refresh();
  const intent = exists ? {} : { "INTENT.md": "Lower the loss.\n" };
  await ledger.append({ records: records.map((record) => recordSchema.parse(record)), files: { ...intent, ...files } });
}
