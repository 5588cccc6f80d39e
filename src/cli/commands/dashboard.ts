import { once } from "node:events";
import { type Command, Option } from "commander";
import { messageOf } from "../../engine/base/errors.ts";
import { cacheRootOf } from "../../engine/base/system/host.ts";
import { listen } from "../../engine/base/system/listen.ts";
import type { Environment } from "../../engine/base/system/process.ts";
import { clearOffline } from "../../engine/dashboard/offline.ts";
import { answer } from "../../engine/dashboard/routes.ts";
import { DashboardSecret, SECRET_PARAMETER } from "../../engine/dashboard/secret.ts";
import { readOnlyServer } from "../../engine/dashboard/server.ts";
import { Sources } from "../../engine/dashboard/sources.ts";
import { type CommandContext, port } from "../session/context.ts";
import { EXIT } from "../session/drive.ts";

const HOST = "127.0.0.1";
const USUAL_PORT = 4780;
/** In a partial clone, git would fetch an object that it lacks, and so write to the person's repository. */
const NO_FETCHING: Environment = { GIT_ALLOW_PROTOCOL: "" };

interface DashboardOptions {
  port?: number;
  clearOffline?: boolean;
}

async function dashboard({ open, signal }: CommandContext, options: DashboardOptions): Promise<number> {
  const { repo, terminal } = await open();
  if (options.clearOffline) {
    const cleared = await clearOffline(repo);
    terminal.say(
      cleared
        ? "Removed the dashboard's offline copies. No record was touched."
        : "The dashboard has no offline copies.",
    );
    return EXIT.ok;
  }
  Object.assign(repo.git.env, NO_FETCHING);

  const sources = await Sources.open(repo, signal);
  const secret = await DashboardSecret.storedIn(cacheRootOf(repo.host.env)).catch((error: unknown) => {
    terminal.notice(`The dashboard's secret could not be stored, so it holds only until Ctrl-C. ${messageOf(error)}`);
    return new DashboardSecret();
  });
  const server = readOnlyServer(secret, (url) => answer(sources, url));
  const listenOn = (port: number) => listen(server, HOST, port, "--port");
  // Another project's dashboard may have the usual port.
  const address = await (options.port === undefined
    ? listenOn(USUAL_PORT).catch(() => listenOn(0))
    : listenOn(options.port));
  terminal.say(`The dashboard is at ${address}/?${SECRET_PARAMETER}=${secret.value} until you press Ctrl-C.`);

  if (!signal.aborted) await once(signal, "abort");
  server.close();
  server.closeAllConnections();
  return EXIT.ok;
}

export function addDashboardCommand(program: Command, context: CommandContext): void {
  program
    .command("dashboard")
    .description("show the tasks on a live page, for this machine's browser")
    .option("--port <n>", "the port on 127.0.0.1 (default: 4780, or a free one)", port)
    .addOption(
      new Option("--clear-offline", "remove the dashboard's copies of remote ledgers, and leave").conflicts("port"),
    )
    .action(async (options: DashboardOptions) => context.exit(await dashboard(context, options)));
}
