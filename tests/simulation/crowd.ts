// Several tasks that are labelled in the same instant, under a daily budget and a cap on lanes.
//
// Tasks yield to each other in a fixed order, so a race for a lease is too rare for these schedules to notice a push
// without the shared ref. regressions.test.ts stages one, and tests/engine/ledger/sharing.test.ts runs others on real
// git.
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { LedgerCommit } from "../../src/engine/ledger/layout.ts";
import { dayOf, nextDay } from "../../src/engine/records/budget.ts";
import { mayAskAgent } from "../../src/engine/records/lease.ts";
import { branchRef, ledgerBranch } from "../../src/engine/records/refs.ts";
import type { TaskState } from "../../src/engine/state/state.ts";
import { WRITERS } from "./github.ts";
import { DISKS, SWEEP_MS } from "./schedule.ts";
import { MINUTE, type Scheduler } from "./scheduler.ts";
import { World } from "./world.ts";

const MOST_DAYS = 20;

function configure(time: Scheduler) {
  const daily = time.pick([{ usd: 3 }, { usd: 5 }, { usd: 8, rounds: 4 }, { rounds: 3 }, { usd: 20, hours: 1 }]);
  return { budget: { rounds: 3, daily }, "max-lanes": time.pick([undefined, 1, 2, 3]) };
}

/** Every other seed has no faults, and so no sweep: only tasks on paid runners, or a hosted app's, get the first of each day. */
export async function runCrowd(seed: number): Promise<World> {
  const dir = mkdtempSync(join(DISKS, "loopwright-simulation-"));
  // Only one crowd in ten has runners on which an alarm may sleep, since days of its naps take seconds to simulate.
  const world = new World(seed, dir, configure, seed % 20 >= 2);
  const { time, github } = world;
  world.people.act = () => {};
  for (let more = time.between(1, 3); more > 0; more--) github.openThread("Another", "Please.");
  const issues = github.threads.map(({ number }) => number);
  const tasks = () => issues.flatMap((issue) => world.stateOf(issue) ?? []);
  world.afterPush = () => checkLeases(world, tasks());
  const hasFaults = seed % 2 === 1;
  try {
    await time.run(async () => {
      world.calmMs = time.nowMs + (hasFaults ? time.between(10 * MINUTE, 150 * MINUTE) : 0);
      for (const issue of issues) {
        github.setLabel(WRITERS[0], true, issue);
        world.announce(issue);
      }
      const endMs = time.nowMs + MOST_DAYS * 86_400_000;
      while (tasks().filter(({ status }) => status !== "running").length < issues.length) {
        if (time.nowMs > endMs) return world.violate("no task starves", JSON.stringify(tasks().map(holdsOf)));
        const day = dayOf(new Date().toISOString());
        await time.wait(hasFaults ? SWEEP_MS : MINUTE);
        const isQuiet = world.busy === 0 && world.actions.isIdle;
        const running = tasks().filter(({ status }) => status === "running");
        const waitForMidnight = running.every(({ lanes }) => lanes.deferred || lanes.waiting?.for === "bill");
        const hasAlarm = !world.actions.arePaid && running.some(({ bot }) => bot === null);
        if (isQuiet && !hasFaults && (!waitForMidnight || hasAlarm))
          return world.violate("a task that waits is woken", JSON.stringify(running.map(holdsOf)));
        if (isQuiet && waitForMidnight && running.length > 0)
          await time.wait(Math.max(0, Date.parse(nextDay(day)) - time.nowMs));
        if (isQuiet || hasFaults) await world.sweep();
      }
    });
    await checkDays(world, tasks());
    return world;
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

const holdsOf = ({ id, status, lanes }: TaskState) => [id, status, lanes.waiting, lanes.deferred, lanes.leases.length];

function checkLeases(world: World, tasks: TaskState[]): void {
  const leases = tasks.flatMap(({ lanes }) => lanes.leases);
  const { length } = leases;
  const today = dayOf(new Date().toISOString());
  const spent = tasks.map(({ cost: { latestDay } }) => (latestDay.day === today ? latestDay.spend.usd : 0));
  const promised = leases.map(({ holder, allowance }) =>
    holder && !mayAskAgent(holder.purpose) ? 0 : Math.max(0, allowance.usd),
  );
  const usd = [...spent, ...promised].reduce((sum, part) => sum + part, 0);
  if (usd > tasks[0]?.budget.daily.usd + 1e-6) world.violate("the daily budget holds", `$${usd} is spent or promised.`);
  if (length > tasks[0]?.settings.maxLanes) world.violate("max-lanes holds", `There are ${length} leases.`);
}

/** The money is what agents were paid, whether or not a ledger learned of it. */
async function checkDays(world: World, tasks: TaskState[]): Promise<void> {
  const { daily } = tasks[0].budget;
  const used: Record<string, { usd: number; rounds: number }> = {};
  const on = (day: string) => {
    used[day] ??= { usd: 0, rounds: 0 };
    return used[day];
  };
  for (const { paidOn, paidUsd } of world.actions.attempts) on(paidOn).usd += paidUsd;
  for (const { id, cost } of tasks) {
    const records = await new LedgerCommit(world.git, world.git.refs.get(branchRef(ledgerBranch(id)))).records();
    const winners = records.flatMap((record) => (record.type === "won" ? record.round.number : []));
    for (const record of records) {
      world.count(record.type === "waiting" ? `waiting for ${record.wait.for}` : `record ${record.type}`);
      if (record.type === "won" || (record.type === "round" && !winners.includes(record.number)))
        on(dayOf(record.at)).rounds++;
    }
    const paid = world.actions.attempts.reduce((sum, { task, paidUsd }) => sum + (task.id === id ? paidUsd : 0), 0);
    if (cost.spent.usd > paid + 1e-6) world.violate("nothing is counted twice", `$${cost.spent.usd} of $${paid}.`);
  }
  for (const [day, use] of Object.entries(used))
    for (const unit of ["usd", "rounds"])
      if (use[unit] > daily[unit] + 1e-6)
        world.violate("the daily budget holds", `${day} used ${use[unit]} of ${daily[unit]} ${unit}.`);
}
