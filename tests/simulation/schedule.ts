// The product's own code here is reconcile, the poll, the views, the ledger, the round job, the worker and the search.
// GitHub, git, the agent, the executor and the checkout are in memory. Outside the simulation are the webhook server,
// an agent's resumed conversation, the meter's heartbeat, the memory, the device lease, the merge itself, edits of the
// issue, refused pushes and people's own commits.

import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { owesCreation } from "../../src/engine/state/parts/publishing.ts";
import { Cluster, mixedConfig } from "./cluster.ts";
import { checkInvariants } from "./invariants.ts";
import { MINUTE, SECOND } from "./scheduler.ts";
import { World } from "./world.ts";

export const SWEEP_MS = 30 * MINUTE;
const MAX_CALM_SWEEPS = 8;
/** Outlasts every rate limit, outage and late event that the storm began. */
const AFTERMATH_MS = 10 * MINUTE;
export const DISKS = existsSync("/dev/shm") ? "/dev/shm" : tmpdir();

/** Runs one task from its label to its end: faults first, then calm. The same seed gives the same trace. */
export async function runSchedule(seed: number, isMixed = false): Promise<World> {
  const dir = mkdtempSync(join(DISKS, "loopwright-simulation-"));
  const world = new World(seed, dir, isMixed ? mixedConfig : undefined);
  world.cluster = new Cluster(world, isMixed);
  try {
    await world.time.run(async () => {
      await storm(world);
      await converge(world);
    });
    await checkInvariants(world);
    return world;
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

async function storm(world: World): Promise<void> {
  const { time, people } = world;
  const lengthMs = time.between(3 * MINUTE, 45 * MINUTE);
  world.calmMs = time.nowMs + lengthMs;
  people.relabel();
  for (let deed = 0; deed < 3; deed++) time.after(time.between(0, lengthMs - 1), () => people.act());
  for (let atMs = time.between(0, 5 * MINUTE); atMs < lengthMs; atMs += SWEEP_MS / 2)
    time.after(atMs, () => void world.sweep());
  await time.wait(lengthMs);
  time.note("world", "calm");
  world.limitedUntilMs = world.downUntilMs.api = world.downUntilMs.git = 0;
  await time.wait(AFTERMATH_MS);
}

/** Only the sweep helps now, and a person who resumes the task if it was left paused or blocked. */
async function converge(world: World): Promise<void> {
  const { time, people, actions } = world;
  for (let sweeps = 0, resumes = 0; sweeps < MAX_CALM_SWEEPS; sweeps++) {
    const wasQuiet = world.busy === 0 && actions.isIdle;
    const before = world.ledgerTip;
    await world.sweep();
    const { task } = world;
    if (
      wasQuiet &&
      task?.status === "done" &&
      task.lanes.leases.length === 0 &&
      !owesCreation(task.publishing) &&
      world.ledgerTip === before
    )
      return;
    if (task ? task.status === "paused" || task.status === "blocked" : wasQuiet) {
      // Once for what people left, and once for the faults that a paused task had gathered.
      if (++resumes > 2) break;
      people.resume();
    }
    await time.wait(SWEEP_MS + time.between(0, 10 * SECOND));
  }
  world.violate("convergence", `The task is ${world.task?.status}: ${world.task?.stop?.reason}`);
}

/** What went wrong, and how to see it again. */
export function describeFailure(seed: number, { violations, time }: World, traceLines: number, kind = ""): string {
  return [
    ...time.trace.slice(-traceLines),
    ...violations.map(({ invariant, detail }) => `Seed ${seed} breaks "${invariant}": ${detail}`),
    `For the whole trace: npx tsx tests/bench/simulation.ts ${kind}${seed}`,
  ].join("\n");
}
