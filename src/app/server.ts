import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Probot } from "probot";
import { InputError, messageOf } from "../core/errors.ts";
import { type Hosting, loopwrightApp, openRepository, wake } from "./app.ts";
import type { Site } from "./github/repository.ts";
import { issuesToSweep } from "./sweep.ts";
import { TaskQueue } from "./task-queue.ts";

const WEBHOOK_PATH = "/api/github/webhooks";
const SWEEP_INTERVAL_MS = 5 * 60_000;

export interface ServerOptions {
  site: Site;
  appId: string;
  privateKey: string;
  webhookSecret: string;
  host: string;
  port: number;
}

/** App mode: serves signed webhooks and sweeps on a timer, until `signal` aborts and the work in hand is done. */
export async function serve(
  { site, appId, privateKey, webhookSecret, host, port }: ServerOptions,
  signal: AbortSignal,
): Promise<void> {
  const probot = new Probot({ appId, privateKey, secret: webhookSecret, baseUrl: site.apiUrl, logFormat: "json" });
  await probot.ready();
  const logError = (task: string, error: unknown) => probot.log.error({ task }, messageOf(error));
  const queue = new TaskQueue(logError);
  const hosting: Hosting = { site, bot: await loginOf(probot, site), schedule: (key, work) => queue.add(key, work) };
  // GitHub waits ten seconds for an answer, so a webhook's work goes on after it.
  await probot.load(loopwrightApp({ ...hosting, schedule: async (key, work) => void queue.add(key, work) }));

  const middleware = await probot.getNodeMiddleware({ path: WEBHOOK_PATH });
  const server = createServer(async (request, response) => {
    if (await middleware(request, response)) return;
    response.writeHead(request.url === "/health" ? 200 : 404).end();
  });
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw new InputError(`Cannot listen on ${host}:${port} (${messageOf(error)}). Choose another --port or --host.`);
  });
  probot.log.info(`Listening on http://${host}:${(server.address() as AddressInfo).port}${WEBHOOK_PATH}`);

  while (!signal.aborted) {
    await sweepInstallations(probot, hosting, logError, signal).catch((error: unknown) => logError("sweep", error));
    await sleep(SWEEP_INTERVAL_MS, undefined, { signal }).catch(() => {});
  }
  server.close();
  server.closeIdleConnections();
  await queue.idle();
}

async function loginOf(probot: Probot, site: Site): Promise<string> {
  try {
    const { data } = await (await probot.auth()).rest.apps.getAuthenticated();
    return `${data?.slug}[bot]`;
  } catch (error) {
    throw new InputError(
      `Cannot sign in as the app at ${site.apiUrl} (${messageOf(error)}). Check APP_ID, PRIVATE_KEY and GITHUB_API_URL.`,
    );
  }
}

async function sweepInstallations(
  probot: Probot,
  hosting: Hosting,
  logError: (task: string, error: unknown) => void,
  signal: AbortSignal,
): Promise<void> {
  const app = await probot.auth();
  for (const { id, suspended_at: suspended } of await app.paginate(app.rest.apps.listInstallations, {
    per_page: 100,
  })) {
    if (suspended) continue;
    const octokit = await probot.auth(id);
    for (const { full_name: name, archived } of await octokit.paginate(
      octokit.rest.apps.listReposAccessibleToInstallation,
      { per_page: 100 },
    )) {
      if (archived || signal.aborted) continue;
      try {
        for (const issue of await issuesToSweep(await openRepository(hosting, octokit, name)))
          await wake(hosting, octokit, name, issue);
      } catch (error) {
        logError(name, error);
      }
    }
  }
}
