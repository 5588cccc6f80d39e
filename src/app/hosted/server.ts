import { createServer, type IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { type Logger, pino } from "pino";
import { Probot, ProbotOctokit } from "probot";
import manifest from "../../../package.json" with { type: "json" };
import { InputError, messageOf } from "../../engine/base/errors.ts";
import { listen } from "../../engine/base/system/listen.ts";
import { Secrets } from "../../engine/base/text/secrets.ts";
import { type Hosting, loopwrightApp, openRepository, wake } from "../app.ts";
import { DreamTimer } from "../dream.ts";
import { createClient, PATIENT, type Patience, REQUEST_TIMEOUT_MS, type Site } from "../github/client.ts";
import { fetchFor } from "../github/proxy.ts";
import { issuesToPoll } from "../poll.ts";
import { missingFrom } from "./register.ts";
import { type Outcome, TaskQueue } from "./task-queue.ts";
import { readWebhook, WEBHOOK_PATH } from "./webhook.ts";

export const HEALTH_PATH = "/health";
const POLL_INTERVAL_MS = 5 * 60_000;
/** Within the 30 seconds that Kubernetes and most hosts allow. */
const GRACE_MS = 25_000;
/** The queue waits out a longer rate limit, where that holds nobody else up. A write is in the middle of something. */
const PATIENCE: Patience = { ...PATIENT, readMs: 5000 };
const SLOWEST_SENDER_MS = 30_000;

export interface ServerOptions {
  site: Site;
  appId: string;
  privateKey: string;
  webhookSecret: string;
  host: string;
  port: number;
  concurrency: number;
}

/** App mode: serves signed webhooks and polls on a timer, until `signal` aborts. False if work had to be left running. */
export async function serve(options: ServerOptions, signal: AbortSignal): Promise<boolean> {
  const log = createLog([options.privateKey, options.webhookSecret]);
  const probot = await createProbot(options, log);
  const queue = new TaskQueue(options.concurrency, (outcome) => logOutcome(log, outcome));
  const hosting: Hosting = {
    site: { ...options.site, patience: PATIENCE },
    bot: await signIn(probot, options.site, log),
    // GitHub waits ten seconds for an answer, so a webhook's work goes on after it.
    schedule: async (key, work) => queue.add(key, work),
    scheduleAt: (key, at, work) => queue.addAt(key, Date.parse(at), work),
  };
  await probot.load(loopwrightApp(hosting));

  const webhooks = { accepted: 0, refused: 0, lastAt: null as string | null };
  const dreams = new DreamTimer();
  let lastPollAt: string | null = null;

  async function answer(request: IncomingMessage): Promise<[status: number, body: object]> {
    const path = request.url?.replace(/\/?(\?.*)?$/, "");
    if (signal.aborted) return [503, { status: "stopping" }];
    if (path === HEALTH_PATH) {
      const app = { version: manifest.version, app: hosting.bot, uptimeSeconds: Math.round(process.uptime()) };
      return [200, { status: "ok", ...app, lastSweepAt: lastPollAt, webhooks, work: queue.facts }];
    }
    if (path !== WEBHOOK_PATH) return [404, { error: `Webhooks go to ${WEBHOOK_PATH}.` }];

    const received = await readWebhook(probot, request);
    if (received.kind === "refused") {
      webhooks.refused++;
      log.warn({ delivery: deliveryOf(request), status: received.status, error: received.reason }, "Webhook refused");
      return [received.status, { error: received.reason }];
    }
    const { id, name } = received.webhook;
    await queue.because([id], () => probot.receive(received.webhook));
    webhooks.accepted++;
    webhooks.lastAt = new Date().toISOString();
    log.info({ delivery: id, event: name }, "Webhook accepted");
    return [200, { status: "accepted" }];
  }

  const server = createServer({ requestTimeout: SLOWEST_SENDER_MS }, async (request, response) => {
    const [status, body] = await answer(request).catch((error: unknown): [number, object] => {
      log.error({ delivery: deliveryOf(request), error: messageOf(error) }, "Webhook failed");
      return [500, { error: "The webhook could not be handled. See the app's log." }];
    });
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  const url = (await listen(server, options.host, options.port)) + WEBHOOK_PATH;
  log.info({ url, app: hosting.bot, version: manifest.version }, "Listening");

  while (!signal.aborted) {
    queue.add("#sweep", async () => {
      log.info({ installations: await pollInstallations(probot, hosting, dreams) }, "Sweeping");
      lastPollAt = new Date().toISOString();
    });
    await sleep(POLL_INTERVAL_MS, undefined, { signal }).catch(() => {});
  }

  server.close();
  log.info(queue.facts, "Stopping");
  const finished = await Promise.race([queue.close().then(() => true), sleep(GRACE_MS, false, { ref: false })]);
  server.closeAllConnections();
  log[finished ? "info" : "warn"](queue.facts, finished ? "Stopped" : "Stopped with work in flight");
  return finished;
}

const deliveryOf = ({ headers }: IncomingMessage) => headers["x-github-delivery"]?.slice(0, 64);

/** Left to itself, Probot's client has no time-out and waits out any rate limit. Here the queue does the repeating. */
function createProbot({ site, appId, privateKey, webhookSecret }: ServerOptions, log: Logger): Promise<Probot> {
  const send = fetchFor(site.apiUrl, site.env);
  const timed: typeof fetch = (url, init) => send(url, { ...init, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
  return new Probot({
    appId,
    privateKey,
    secret: webhookSecret,
    baseUrl: site.apiUrl,
    log: log.child({}, { level: "silent" }),
    request: { fetch: timed },
    Octokit: ProbotOctokit.defaults((given: { auth?: object }) => ({
      ...given,
      // Probot asks api.github.com for an installation's token, whatever its `baseUrl` says.
      auth: { ...given.auth, request: createClient(site, "").request },
      throttle: { enabled: false },
      retry: { enabled: false },
    })),
  }).ready();
}

/** Returns the app's login. */
async function signIn(probot: Probot, site: Site, log: Logger): Promise<string> {
  const { data } = await (await probot.auth()).rest.apps.getAuthenticated().catch((error: unknown) => {
    throw new InputError(
      `Cannot sign in as the app at ${site.apiUrl} (${messageOf(error)}). Check APP_ID, PRIVATE_KEY and GITHUB_SERVER_URL.`,
    );
  });
  const missing = data ? missingFrom(data) : [];
  if (missing.length > 0) log.warn({ missing }, "The app lacks permissions or events. Add them on its settings page");
  return `${data?.slug}[bot]`;
}

/** Each installation and each repository is work of its own, so one that fails or stalls holds up no other. */
async function pollInstallations(probot: Probot, hosting: Hosting, dreams: DreamTimer): Promise<number> {
  const app = await probot.auth();
  const all = await app.paginate(app.rest.apps.listInstallations, { per_page: 100 });
  const active = all.filter((installation) => !installation.suspended_at);
  for (const { id, account } of active) {
    await hosting.schedule(`${account?.login ?? id}#sweep`, async () => {
      const octokit = await probot.auth(id);
      const repositories = await octokit.paginate(octokit.rest.apps.listReposAccessibleToInstallation, {
        per_page: 100,
      });
      for (const { full_name: name, archived, has_issues: hasIssues } of repositories) {
        if (archived || hasIssues === false) continue;
        await hosting.schedule(`${name}#sweep`, async () => {
          for (const issue of await issuesToPoll(await openRepository(hosting, octokit, name)))
            await wake(hosting, octokit, name, issue);
        });
        if (dreams.isDue(name))
          await hosting.schedule(`${name}#dream`, async () =>
            dreams.tick(name, await openRepository(hosting, octokit, name)),
          );
      }
    });
  }
  return active.length;
}

/** Installation tokens and the app's JWTs come and go, so they are known by their form. */
const TOKEN = /\b(gh[a-z]_[\w.-]{20,}|eyJ[\w-]+\.[\w-]+\.[\w-]+)/g;

/** One JSON object a line, on standard output. */
function createLog(secretValues: string[]): Logger {
  const secrets = new Secrets(secretValues);
  return pino({
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level) => ({ level }) },
    hooks: { streamWrite: (line) => secrets.mask(line).replace(TOKEN, "***") },
  });
}

/** A poll's work is not logged if it succeeds at once, since that would fill the log. */
function logOutcome(log: Logger, { key: task, failure, ...details }: Outcome): void {
  if (failure) {
    const { error, retryInMs } = failure;
    const level = retryInMs === null ? "error" : "warn";
    log[level]({ task, ...details, error: messageOf(error), retryInMs }, "Work failed");
  } else if (details.deliveries.length > 0 || details.attempt > 1) log.info({ task, ...details }, "Work done");
}
