import { once } from "node:events";
import { appendFileSync, closeSync, copyFileSync, existsSync, openSync, statSync, truncateSync } from "node:fs";
import { InputError, messageOf } from "../../engine/base/errors.ts";
import { afterAwake } from "../../engine/base/system/clock.ts";
import { shippedPath } from "../../engine/base/system/host.ts";
import { start } from "../../engine/base/system/process.ts";
import { shellQuoted } from "../../engine/base/text/text.ts";
import { ArtifactStore } from "../../engine/evaluation/artifacts/store.ts";
import { Ledger } from "../../engine/ledger/ledger.ts";
import { logPath, takeDriverLock } from "../../engine/local/driver.ts";
import { drive, EXIT, type Session } from "./drive.ts";
import type { LoopOptions } from "./pin.ts";
import { Terminal } from "./terminal.ts";

/** A log of this size becomes the one older part, `.1`. */
const LOG_BYTES = 5_000_000;
/** How long the checks of the machine and the first checkout are waited for. */
const START_MS = 15_000;

type Message = { kind: "output"; text: string } | { kind: "locked" } | { kind: "working" };

/**
 * Drives the task in a process that outlives this one and its terminal. Until that has begun its first step, what it
 * prints is shown here, and if it ends, its exit code is returned. The caller must not hold the driver's lock.
 */
export async function detach({ repo, terminal, signal }: Session, task: string, options: LoopOptions): Promise<number> {
  const log = logPath(repo, task);
  const flags = [...(options.once ? ["--once"] : []), ...(options.verbose ? ["--verbose"] : [])];
  const args = ["detached", "--project-dir", repo.dir, "--task", task, ...flags];
  const descriptor = openSync(log, "a", 0o600);
  const child = start([process.execPath, shippedPath("dist", "loopwright.mjs"), ...args], {
    env: repo.host.env,
    detached: true,
    stdio: ["ignore", descriptor, descriptor, "ipc"],
  });
  closeSync(descriptor);

  const interrupt = () => child.kill("SIGTERM");
  if (signal.aborted) interrupt();
  signal.addEventListener("abort", interrupt);
  let cancelTimer = (): void => {};
  const working = new Promise<"working">((resolve) => {
    const leave = () => signal.aborted || resolve("working");
    child.on("message", (message: Message) => {
      if (message.kind === "output") terminal.say(message.text.replace(/\n$/, ""));
      else if (message.kind === "locked") cancelTimer = afterAwake(START_MS, leave);
      else leave();
    });
  });
  const outcome = await Promise.race([working, once(child, "close")]).finally(() => {
    cancelTimer();
    signal.removeEventListener("abort", interrupt);
  });
  if (outcome !== "working") {
    const [code] = outcome;
    if (signal.aborted) return EXIT.interrupted;
    if (code === null || code === EXIT.fault) terminal.say(`The task's process ended as it started. Its log is ${log}`);
    return code ?? EXIT.fault;
  }

  child.removeAllListeners("message").unref();
  if (child.connected) child.disconnect();
  terminal.say(
    [
      `Task ${task} runs in the background, as process ${child.pid}. You can close this terminal.`,
      `Follow it:   tail -f ${shellQuoted(log)}`,
      `Look at it:  loopwright status --task ${task}`,
      `Pause it:    loopwright pause --task ${task}  (after the round in flight; "kill ${child.pid}" does not wait)`,
      `End it:      loopwright stop --task ${task}  (and confirm its result)`,
    ].join("\n"),
  );
  return EXIT.ok;
}

/** The other side of `detach`. */
export async function driveDetached(open: () => Promise<Session>, task: string, options: LoopOptions): Promise<number> {
  if (!process.send) throw new InputError('This command is for "loopwright run --detach", which starts it.');
  // The channel must not keep this process alive once the task has ended.
  process.channel?.unref();
  const send = (message: Message) => void (process.connected && process.send?.(message, () => {}));
  try {
    const { repo, signal } = await open();
    const log = logPath(repo, task);
    let isWorking = false;
    const write = (text: string) => {
      append(log, text);
      if (!isWorking) send({ kind: "output", text });
    };
    const terminal = new (class extends Terminal {
      override phase(name: string, work?: string): void {
        if (!isWorking) send({ kind: "working" });
        isWorking = true;
        super.phase(name, work);
      }
    })({ write }, { env: repo.host.env, verbose: options.verbose, artifacts: new ArtifactStore(repo.remote.cacheDir) });

    const unlock = await takeDriverLock(repo, task);
    send({ kind: "locked" });
    const ledger = new Ledger(repo.remote, task);
    await ledger.refresh();
    append(log, `\n${new Date().toISOString()} Task ${task}, in process ${process.pid}\n`);
    return await drive({ repo, terminal, signal }, ledger, options.once ? "round" : "end").finally(unlock);
  } catch (error) {
    send({ kind: "output", text: messageOf(error) });
    throw error;
  }
}

/** The file is cut and not renamed, since `tail -f` and the standard error of every lane have it open. */
function append(log: string, text: string): void {
  try {
    if (existsSync(log) && statSync(log).size + Buffer.byteLength(text) > LOG_BYTES) {
      try {
        copyFileSync(log, `${log}.1`);
      } finally {
        truncateSync(log);
      }
    }
    appendFileSync(log, text, { mode: 0o600 });
  } catch {
    // A full disk must not cost a round for the sake of its log.
  }
}
