// The exports that give a tracker every run of a task.
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { InputError, messageOf } from "../../engine/base/errors.ts";
import { plural } from "../../engine/base/text/text.ts";
import { eventsFolder } from "../../engine/evaluation/artifacts/events.ts";
import { groupOf } from "../../engine/evaluation/pure/run-variables.ts";
import { configOnDisk } from "../../engine/local/repository.ts";
import { MlflowClient, TrackerError } from "../../engine/tracking/mlflow-client.ts";
import { syncMlflow } from "../../engine/tracking/mlflow-sync.ts";
import { eventFiles } from "../../engine/tracking/tensorboard.ts";
import { EXIT, type Session } from "../session/drive.ts";

interface Options {
  task?: string;
  out?: string;
  force?: boolean;
}

export async function writeExported(path: string, content: string | Buffer): Promise<void> {
  try {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, content);
  } catch (error) {
    throw new InputError(`${path} cannot be written (${messageOf(error)}). Choose another place with --out.`);
  }
}

/** Each task has a folder of its own under `out`, so that TensorBoard can show several. */
export async function exportEvents(
  { repo, terminal }: Session,
  { task: wanted, out, force }: Options,
): Promise<number> {
  if (!out) throw new InputError("TensorBoard reads a folder. Name one with --out, such as --out tb.");
  const found = await repo.findTask(wanted);
  const folder = join(resolve(out), groupOf(found.id));
  if (existsSync(folder) && !force)
    throw new InputError(
      `${folder} exists. Choose another place, or add --force to replace the files of an export in it.`,
    );
  for await (const [name, content] of eventFiles(found.commit, await found.commit.state()))
    await writeExported(join(folder, name), content);
  terminal.say(`Wrote ${folder}`);
  const own = eventsFolder((await repo.remoteOf(found)).cacheDir, found.id);
  if (existsSync(own)) terminal.say(`The event files that the runs wrote themselves are in ${own}`);
  return EXIT.ok;
}

/** The configuration on disk comes first, so that a task can be sent to a server that it never knew of. */
export async function exportToMlflow({ repo, terminal, signal }: Session, options: Options): Promise<number> {
  if (options.out !== undefined)
    throw new InputError("--format mlflow writes to the server that tracking.mlflow names. Leave out --out.");
  const found = await repo.findTask(options.task);
  const task = await found.commit.state();
  const tracking = configOnDisk(repo.dir)?.tracking ?? task.settings.tracking;
  if (!tracking)
    throw new InputError(
      'No MLflow server is named. Add to the configuration: tracking: { mlflow: "http://localhost:5000" }',
    );
  const source = { commit: found.commit, task, remoteUrl: (await repo.remoteOf(found)).url };
  const client = new MlflowClient(tracking.mlflow, repo.host.env, signal);
  try {
    const { page, written } = await syncMlflow(client, tracking, source, { whole: true, restores: options.force });
    terminal.say(`Sent ${plural(written, "run")}. MLflow shows the task at ${page}`);
    return EXIT.ok;
  } catch (error) {
    if (signal.aborted) return EXIT.interrupted;
    throw error instanceof TrackerError ? new Error(repo.mask(`${error.message} ${error.fix}`, task.settings)) : error;
  } finally {
    client.close();
  }
}
