import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { APP_EVENTS, APP_PERMISSIONS } from "../../src/app/hosted/register.ts";
import { startFleet } from "../rig/fleet.ts";
import { describeRequest } from "../rig/github/openapi.ts";
import { ProcessTree } from "../rig/index.ts";
import { BUNDLE } from "../support/project.ts";

const until = <Value>(check: () => Value) => vi.waitFor(check, { timeout: 60_000, interval: 50 });
const linesOf = ({ log }: { log: string }) =>
  log
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

async function start(repositories = ["lab/model"]) {
  const fleet = await startFleet(repositories);
  onTestFinished(() => fleet.stop());
  /** Holds back the replies for a path, until the function that it returns is called. */
  function stall(part: string): () => void {
    let release = () => {};
    const released = new Promise<undefined>((resolve) => {
      release = () => resolve(undefined);
    });
    fleet.hooks.before = (path) => (path.includes(part) ? released : undefined);
    return release;
  }
  return { fleet, stall };
}

test("answers before the work is done, and finishes that work when it is told to stop", async () => {
  const { fleet, stall } = await start();
  const app = await fleet.serve();
  await fleet.idle();
  const release = stall("/issues/1");
  expect((await fleet.send("lab/model#1")).outcome).toBe(200);
  await until(() => expect(fleet.stale()).toEqual([]));
  const { id } = await fleet.send("lab/model#1");
  expect(await fleet.health()).toMatchObject({
    status: "ok",
    app: "loopwright-test[bot]",
    lastSweepAt: expect.any(String),
    webhooks: { accepted: 2, refused: 0 },
    work: { running: 1, waiting: 1 },
  });
  const exited = app.terminate();
  await until(() => expect(app.log).toContain("Stopping"));
  expect((await fleet.send("lab/model#1")).outcome).toBe("unanswered");
  release();
  expect(await exited).toBe(0);
  expect(linesOf(app)).toContainEqual(
    expect.objectContaining({ msg: "Work done", task: "lab/model#1", deliveries: [id] }),
  );
  expect(linesOf(app)[0]).toMatchObject({ level: "warn", missing: expect.arrayContaining(["event pull_request"]) });
});

test("does not wait for ever for work that has stalled", async () => {
  const { fleet, stall } = await start();
  stall("/issues/1");
  const app = await fleet.serve();
  await fleet.send("lab/model#1");
  expect(await app.terminate(), app.log).toBe(1);
  expect(linesOf(app).at(-1)).toMatchObject({ msg: "Stopped with work in flight", running: 1 });
});

test("refuses what is unsigned, wrongly signed or too large, and does nothing for it", async () => {
  const { fleet } = await start();
  const app = await fleet.serve();
  await fleet.idle();
  const { payload } = await fleet.send("lab/model#1");
  await fleet.idle();
  const before = fleet.requests.length;
  const post = async (signature: string | null, body = JSON.stringify(payload)) => {
    const headers = {
      "x-github-event": "issues",
      "x-github-delivery": "d",
      ...(signature && { "x-hub-signature-256": signature }),
    };
    return (await fetch(app.webhookUrl, { method: "POST", headers, body })).status;
  };
  const wrong = `sha256=${"0".repeat(64)}`;
  expect([await post(null), await post(wrong), await post("é"), await post(wrong, "")]).toEqual([400, 400, 400, 400]);
  expect(await post(wrong, "x".repeat(6 * 2 ** 20))).toBe(413);
  expect((await fetch(app.webhookUrl)).status).toBe(405);
  expect((await fleet.health()).webhooks).toMatchObject({ accepted: 1, refused: 6 });
  expect(fleet.requests).toHaveLength(before);
  expect(app.log).not.toContain(payload.issue.title);
});

test("a broken installation, a rate limit and a stalled repository hold up nobody else", async () => {
  const { fleet } = await start(["broken/a", "limited/a", "lab/stalled", "lab/model"]);
  fleet.hooks.before = (path) => {
    if (path.includes("/installations/1/")) return { status: 500, body: { message: "Server Error" } };
    if (path.startsWith("/repos/limited/"))
      return { status: 403, headers: { "retry-after": "200" }, body: { message: "Limit" } };
    return path.startsWith("/repos/lab/stalled/") ? new Promise(() => {}) : undefined;
  };
  await fleet.serve();
  for (let task = 1; task <= 20; task++)
    for (const name of ["limited/a", "lab/stalled"]) await fleet.send(`${name}#${task}`);
  await fleet.send("lab/model#1");
  await until(async () => {
    expect(fleet.requests).toEqual(expect.arrayContaining(["/repos/lab/model/issues", "/repos/lab/model/issues/1"]));
    expect((await fleet.health()).work).toMatchObject({ running: 2, rateLimitedAccounts: 1 });
  });
  expect(fleet.requests.filter((path) => path.startsWith("/repos/limited/")).length).toBeLessThanOrEqual(2);
});

test("asks its own server for a token when a webhook is the first to need one", async () => {
  const { fleet } = await start();
  fleet.hooks.before = (path) => (path === "/app/installations" ? { status: 200, body: [] } : undefined);
  await fleet.serve();
  await fleet.send("lab/model#1");
  await until(() => expect(fleet.stale()).toEqual([]));
  expect(fleet.requests).toContain("/app/installations/1/access_tokens");
});

test("tries failed work again, and logs no secret even if an error repeats it", async () => {
  const { fleet } = await start();
  const app = await fleet.serve();
  await fleet.idle();
  const secrets = [...fleet.tokens.issued, fleet.credentials.WEBHOOK_SECRET, fleet.tokens.appKey];
  fleet.hooks.before = () => {
    fleet.hooks.before = () => undefined;
    return { status: 400, body: { message: secrets.join(" ") } };
  };
  const { id } = await fleet.send("lab/model#1");
  await until(() =>
    expect(linesOf(app).filter(({ task }) => task === "lab/model#1")).toMatchObject([
      { level: "warn", deliveries: [id], error: "*** *** ***", retryInMs: 2000 },
      { level: "info", deliveries: [id], attempt: 2 },
    ]),
  );
});

test.each([
  [[], "/settings/apps/new"],
  [["--org", "lab"], "/organizations/lab/settings/apps/new"],
])("registers from a manifest with %j, and serves with what it saved", async (options, path) => {
  const { fleet } = await start();
  const { APP_ID, PRIVATE_KEY, WEBHOOK_SECRET } = fleet.credentials;
  fleet.hooks.before = (path) => {
    const body = {
      id: Number(APP_ID),
      pem: PRIVATE_KEY,
      webhook_secret: WEBHOOK_SECRET,
      html_url: `${fleet.url}/github-apps/x`,
    };
    return path === "/app-manifests/good/conversions" ? { status: 201, body } : undefined;
  };
  const run = () => {
    const args = [BUNDLE, "serve", "--register", "https://loop.example.org", "--port", "0", ...options];
    const tree = new ProcessTree(process.execPath, args, { env: { ...fleet.home, GITHUB_SERVER_URL: fleet.url } });
    onTestFinished(() => tree.kill());
    return tree;
  };
  const tree = run();
  const address = await until(() => new URL(/Open (\S+)/.exec(tree.output)?.[1] ?? ""));
  expect(address.hostname).toBe("127.0.0.1");
  expect((await fetch(address.origin)).status).toBe(403);
  const page = await (await fetch(address)).text();
  const attribute = (name: string) =>
    new RegExp(`${name}="(.*?)"`).exec(page)?.[1]?.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code)) ?? "";
  expect(attribute("action")).toBe(fleet.url + path + address.search);
  const manifest = JSON.parse(attribute("value"));
  expect(manifest).toMatchObject({
    public: false,
    default_events: APP_EVENTS,
    default_permissions: APP_PERMISSIONS,
    hook_attributes: { url: "https://loop.example.org/api/github/webhooks" },
  });

  const file = join(fleet.dir, ".config/loopwright/app.json");
  const back = async (query: string) => (await fetch(manifest.redirect_url + query)).status;
  expect(await back("?state=other&code=good")).toBe(403);
  expect(fleet.requests).toEqual([]);
  expect(await back(`${address.search}&code=expired`)).toBe(502);
  expect(existsSync(file)).toBe(false);
  expect(await back(`${address.search}&code=good`)).toBe(200);
  expect(describeRequest("POST", fleet.requests[1] ?? "", new URLSearchParams(), undefined).operationId).toBe(
    "apps/create-from-manifest",
  );
  expect(await tree.exited).toBe(0);
  expect(tree.output).toContain("/github-apps/x/installations/new");
  expect(tree.output).not.toContain(WEBHOOK_SECRET);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(await run().exited).toBe(2);

  await fleet.serve({});
  await fleet.send("lab/model#1");
  await until(() => expect(fleet.stale()).toEqual([]));
});
