import { createReadStream, existsSync } from "node:fs";
import { resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { InputError, messageOf } from "../../engine/base/errors.ts";
import { LS_TREE } from "../../engine/base/git/git.ts";
import { LIMITS } from "../../engine/base/limits.ts";
import { decodeText } from "../../engine/base/text/formats.ts";
import { judging } from "../../engine/brief/pure/brief.ts";
import { checkGoalSize, type Intent, intentOfText } from "../../engine/config/intent/intent.ts";
import { Ledger } from "../../engine/ledger/ledger.ts";
import { startTask } from "../../engine/ledger/start.ts";
import { takeDriverLock, withNewTaskLock } from "../../engine/local/driver.ts";
import { adviceOn } from "../../engine/report/advice.ts";
import { drive, EXIT, type Session } from "../session/drive.ts";
import { describePin, type LoopOptions, pinAtHead } from "../session/pin.ts";

export interface RunOptions extends LoopOptions {
  goal?: string;
  intent?: string;
  /** False with --no-run. */
  run?: boolean;
}

export async function run(session: Session, options: RunOptions): Promise<number> {
  const { repo, terminal } = session;
  const text = options.goal ?? (options.intent === undefined ? null : await readIntentFile(options.intent, repo.dir));
  if (text === null)
    throw new InputError('Say what to work on, with --goal "Lower the validation loss" or --intent FILE.');
  const pin = await pinAtHead(session, intentOfText(text), options);
  const intent: Intent = intentOfText(repo.mask(text, pin.settings));
  if (options.dryRun) {
    terminal.say(
      `Would start task ${await repo.nextTaskId()}: ${intent.title}\n${describePin(pin)}\n\n${judging(pin.settings.evaluation)}`,
    );
    const files = await repo.git.list([...LS_TREE, "-r", "-z", "--name-only", pin.base.sha]);
    for (const advice of adviceOn(pin.settings, files)) terminal.notice(advice);
    return EXIT.ok;
  }

  const { ledger, unlock } = await withNewTaskLock(repo, async () => {
    const ledger = new Ledger(repo.remote, await repo.nextTaskId());
    const unlock = await takeDriverLock(repo, ledger.task);
    await ledger.fetch(pin.base.sha);
    const starter = { by: repo.host.env.USER ?? "local", issue: null, bot: null };
    if (!(await startTask(ledger, intent, pin, starter, new Date().toISOString())))
      throw new Error(`Another process created task ${ledger.task} first. Run again.`);
    return { ledger, unlock };
  });
  terminal.say(`Task ${ledger.task}: ${intent.title}\n${describePin(pin)}`);
  if (options.run === false) {
    await ledger
      .update(() => ({ records: [{ type: "paused", at: new Date().toISOString(), cause: { code: "not-started" } }] }))
      .finally(unlock);
    terminal.summary(ledger.state);
    return EXIT.ok;
  }
  return drive(session, ledger, options.once ? "round" : "end").finally(unlock);
}

/** Reads no further than one byte past the limit, since the path may name a checkpoint or a pipe. */
export async function readIntentFile(intent: string, projectDir: string): Promise<string> {
  const path = existsSync(intent) ? intent : resolve(projectDir, intent);
  const bytes = await buffer(createReadStream(path, { end: LIMITS.intentBytes })).catch((error: unknown) => {
    throw new InputError(
      `--intent is "${intent}", which cannot be read (${messageOf(error)}). Give the path of a text file.`,
    );
  });
  checkGoalSize(intent, bytes.length);
  return decodeText(bytes);
}
