import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import type { Tools } from "../../agents/agent.ts";
import { LIMITS } from "../../base/limits.ts";
import { writeInside } from "../../base/system/disk.ts";
import { shellQuoted, tail } from "../../base/text/text.ts";
import { readEdits } from "../../checkout/edits.ts";
import type { Snapshot } from "../../checkout/project.ts";
import { scopeOf } from "../../job/candidate.ts";
import { grantOf, type Job } from "../../job/job.ts";
import type { Journal, TrialRecord } from "../../job/recovery.ts";
import { describeDenied, merged } from "../../records/denied.ts";
import { describeEnding } from "../../sandbox/step.ts";
import { seedFor } from "../../state/seeds.ts";
import { roundOf } from "../../state/state.ts";

/** Where a step finds the relay to its round's server. */
export const RELAY_VARIABLE = "LOOPWRIGHT_MCP";
const FOLDER = ".loopwright";
const SOCKET = "mcp.sock";

// It connects by a relative name, since a socket's address holds only 107 bytes.
const RELAY = `process.chdir(__dirname);
const socket = require("node:net").connect("${SOCKET}");
socket.on("error", (error) => { console.error(error.message); process.exit(1); }).on("close", () => process.exit());
process.stdin.pipe(socket).pipe(process.stdout);
`;

/**
 * The round's MCP server. It runs in the harness, which can read the ledger and reach the GPUs; the sandbox holds
 * only a relay from standard input and output to its socket.
 */
export async function openRoundTools(job: Job, trials: Trials): Promise<Tools> {
  const { sandbox, workspace } = job.checkout;
  const relay = join(sandbox.paths.tmp, FOLDER, "relay.cjs");
  const launcher = join(sandbox.paths.tmp, FOLDER, "mcp");
  writeInside(workspace.dirs.tmp, FOLDER, null);
  writeInside(workspace.dirs.tmp, `${FOLDER}/relay.cjs`, RELAY);
  writeInside(
    workspace.dirs.tmp,
    `${FOLDER}/mcp`,
    `#!/bin/sh\nexec ${shellQuoted(process.execPath)} ${shellQuoted(relay)}\n`,
    0o700,
  );

  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    // Most rounds never connect, so the SDK is loaded only now.
    import("./round-server.ts")
      .then(({ serveRound }) => serveRound(socket, job, trials))
      .then(() => socket.on("data", () => socket.bytesRead > LIMITS.toolRequestBytes && socket.destroy()))
      .catch(() => socket.destroy());
  });
  server.maxConnections = 16;
  const folder = join(workspace.dirs.tmp, FOLDER);
  const descriptor = openSync(folder, "r");
  await once(
    server.listen(join(process.platform === "linux" ? `/proc/self/fd/${descriptor}` : folder, SOCKET)),
    "listening",
  );

  return {
    mcp: { name: "loopwright", command: process.execPath, args: [relay] },
    env: { [RELAY_VARIABLE]: launcher },
    busy: () => trials.running,
    async close() {
      for (const socket of sockets) socket.destroy();
      await new Promise((closed) => server.close(closed));
      closeSync(descriptor);
      await trials.close();
    },
  };
}

const OUTPUT_BYTES = 8000;

/** Short runs that an agent asks for. */
export class Trials {
  readonly #closing = new AbortController();
  #current: Promise<unknown> | null = null;

  constructor(
    private readonly job: Job,
    private readonly journal: Journal,
    private readonly base: Snapshot,
  ) {}

  get running(): boolean {
    return this.#current !== null;
  }

  async run(wanted: string | undefined): Promise<Record<string, unknown>> {
    const { agent, evaluation } = this.job.task.settings;
    const used = this.journal.entry.trials.length;
    if (this.running) throw new Error("A trial is running. Wait for its result.");
    if (used >= agent.trials)
      throw new Error(
        `This round has had its ${agent.trials} trial runs. Finish, and the harness will evaluate your work.`,
      );
    const steps = evaluation.run || evaluation.score ? [evaluation.run, evaluation.score] : evaluation.guards;
    const command = wanted?.trim() || steps.flatMap((step) => (step ? `(${step}\n)` : [])).join(" && ");

    const current = this.#perform(command, used);
    this.#current = current.catch(() => {});
    try {
      const { ending, seconds, log } = await current;
      return { ending, seconds, trialsLeft: agent.trials - used - 1, output: log };
    } finally {
      this.#current = null;
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#current;
  }

  async #perform(command: string, used: number): Promise<TrialRecord> {
    const { job, base, journal } = this;
    const { checkout, task } = job;
    const { secrets, context } = checkout;
    const scope = await scopeOf(checkout, task, base, true);
    if (scope.kind === "rejected") throw new Error(`The round would be rejected. ${scope.reason}`);
    const earlier = journal.entry.trials;
    const note = ({ ending, seconds, log }: Omit<TrialRecord, "command">): TrialRecord => {
      const record = { command: secrets.mask(command), ending, seconds, log: tail(secrets.mask(log), OUTPUT_BYTES) };
      journal.update({ trials: [...earlier, record] });
      return record;
    };
    note({ ending: "was cut short", seconds: 0, log: "" });
    const spec = {
      commit: base.commit,
      grant: grantOf(task),
      edits: readEdits(checkout.workspace.dirs.checkout, scope.changes),
      command,
      // A seed of its own, so that trials cannot be used to fit the one that the verdict uses.
      seed: seedFor(task.id, "trial", 1000 * (roundOf(task) - 1) + used),
      lineage: { task: task.id, round: roundOf(task) },
      timeout: task.settings.agent["trial-timeout"],
    };
    const { ending, seconds, log, denied } = await job.executor.trial(
      spec,
      AbortSignal.any([context.signal, this.#closing.signal]),
    );
    context.observer.phase("agent");
    journal.update({ denied: merged([...journal.entry.denied, denied]) });
    return note({
      ending: describeEnding(ending, spec.timeout),
      seconds: Number(seconds.toFixed(2)),
      log: log + describeDenied(denied),
    });
  }
}
