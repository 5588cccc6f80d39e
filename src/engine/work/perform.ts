import type { Agents } from "../agents/choose.ts";
import type { Meter } from "../agents/meter.ts";
import { tail } from "../base/text/cut.ts";
import { runBuildEnd, runBuildPlan } from "../bootstrap/build.ts";
import { runDraft } from "../bootstrap/evaluator.ts";
import { runClarify } from "../bootstrap/intent.ts";
import { SETUP_TIMEOUT, type Workbench } from "../evaluation/workbench.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { isSpent, lessSpend } from "../records/budget.ts";
import { sameTestbed } from "../records/measurement.ts";
import { describeEnding } from "../sandbox/step.ts";
import { planOf, type Work } from "../search/work.ts";
import { hasCompany, type LaneState } from "../state/lane.ts";
import { runBaseline } from "./baseline.ts";
import { runCombine } from "./combine.ts";
import { runMeasuring } from "./confirm.ts";
import { Journal } from "./journal.ts";
import type { Lane, LaneRound } from "./lane.ts";
import { runRevert, runRevisit } from "./orders.ts";
import type { Receipts } from "./receipts.ts";
import { runRefresh } from "./refresh.ts";
import type { Outcome } from "./result.ts";
import { runRound } from "./round.ts";

/** A lease that has been claimed, and the work that it is for. */
export interface Claimed {
  /** As it was at the claim. */
  task: LaneState;
  work: Work;
  lane: Lane;
  meter: Meter;
  receipts: Receipts;
}

/** What a claimed lease has to work with. */
export interface Means extends Claimed {
  bench: Workbench;
  ledger: Ledger;
  agents(): Agents;
  /** Whether the job has time left for an agent and an evaluation. */
  jobHasTime(): boolean;
}

/** Does whatever the task needs next. */
export async function perform(means: Means): Promise<Outcome> {
  const { bench, ledger, task, work, lane, meter, receipts, agents } = means;
  const { observer } = bench.around;
  let tip = (await ledger.branchTip()) ?? task.head;
  // Another lane's keep is not a person's push.
  if (tip !== task.head && hasCompany(task) && (await lane.latest()).head !== task.head) tip = task.head;
  const { draft } = task;
  // There is nothing to measure with yet, whoever has pushed.
  if (draft && work.kind === "clarify") return inRound(means, (round) => runClarify(round, agents(), draft));
  if (draft && work.kind === "draft") return inRound(means, (round) => runDraft(round, agents(), draft, tip));
  // Chosen before the baseline too, so that a missing key shows before hours go into it.
  if (work.kind === "baseline") agents();
  if (tip !== task.head) observer.notice("Somebody pushed to the experiment branch. Measuring it before going on.");
  if (work.kind === "baseline" || tip !== task.head) return runBaseline(bench, task, tip, meter, ledger.commit);

  // The claim's runs are compared with each other, in one job.
  const compares = task.settings.evaluation.metric && !["claim", "drop", "refresh"].includes(work.kind);
  if (compares && task.incumbent && !sameTestbed(task.incumbent.testbed, await bench.testbedFor(tip))) {
    observer.notice("This machine differs from the one that measured the incumbent. Measuring it again here.");
    return runBaseline(bench, task, tip, meter, ledger.commit);
  }
  if (compares && task.incumbent && !task.footprint.shapes) {
    observer.notice("The ledger does not say where the metric was read. Measuring the incumbent again to settle that.");
    return runBaseline(bench, task, tip, meter, ledger.commit);
  }
  switch (work.kind) {
    case "round":
      // An interrupted round goes on where its edits were made, and is moved like any other.
      return inRound(means, (round) => runRound(round, agents()), Journal.peek(bench.slot.cacheDir, task)?.base);
    case "combine":
      return inRound(means, (round) => runCombine(round, () => agents().reviewer));
    case "plan-build":
      return inRound(means, (round) => runBuildPlan(round, agents()));
    case "end-build":
      return inRound(means, runBuildEnd);
    case "revisit":
      return inRound(means, (round) => runRevisit(round, agents(), work.order));
    case "revert":
      return inRound(means, (round) => runRevert(round, work.order));
    case "refresh":
      return inRound(means, (round) => runRefresh(round, agents(), work));
    default:
      return runMeasuring(bench, task, work, meter, receipts);
  }
}

/** Checks the incumbent out, and gathers what work on it needs. */
async function inRound(
  { bench, ledger, task, lane, meter, receipts, jobHasTime }: Means,
  work: (round: LaneRound) => Promise<Outcome>,
  base = task.head,
): Promise<Outcome> {
  if (!task.lease) throw new Error("Work is done only under a lease.");
  const { allowance } = task.lease;
  const stored = ledger.commit;
  const prepared = await bench.prepare(base);
  // Before a baseline, what setup needs may be still to be written.
  if (prepared.kind === "setup-failed" && task.incumbent) {
    const { ending, log } = prepared.result;
    const reason = `Setup ${describeEnding(ending, SETUP_TIMEOUT)}.`;
    const fault = {
      kind: "failed",
      reason,
      fix: "Correct what its output shows, on this machine.",
      log: tail(log, 3000),
    } as const;
    return { kind: "fault", fault };
  }
  const incumbent = prepared.kind === "ready" ? prepared.snapshot : await bench.workspace.checkout(base);
  const hasRoom = () => {
    const left = lessSpend(allowance, meter.spend);
    return !isSpent({ ...left, seconds: left.seconds - planOf(task).runSeconds }) && jobHasTime();
  };
  const [intent, history] = [await stored.intent(), await stored.history(ledger.state.rounds)];
  return work({ bench, meter, receipts, task, allowance, lane, stored, history, intent, incumbent, hasRoom });
}
