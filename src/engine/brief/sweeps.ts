import { LIMITS } from "../base/limits.ts";
import { readSkill } from "../base/system/host.ts";
import { oneLine, plural } from "../base/text/text.ts";
import type { LedgerCommit } from "../ledger/layout.ts";
import type { RoundSummary } from "../records/records.ts";
import { describeEffects, describeRuns } from "../report/parts/sweep.ts";
import { planOf } from "../search/plan.ts";
import { sweepSeconds } from "../search/sweep.ts";
import type { LaneState } from "../state/state.ts";
import type { BriefPart } from "./pure/brief.ts";

const SWEEPS_SHOWN = 3;
/** Fewer runs than this are better spent on the agent's own guess. */
const LEAST_RUNS = 3;

/** How to ask for a sweep, how large one may be now, and what the latest ones found. */
export async function sweepParts(task: LaneState, history: RoundSummary[], stored: LedgerCommit): Promise<BriefPart[]> {
  if (!task.settings.evaluation.metric || !task.branch.incumbent) return [];
  const room = Math.min(LIMITS.sweepRuns, Math.floor(sweepSeconds(task) / planOf(task).runSeconds));
  const offer =
    room < LEAST_RUNS
      ? "Too little time is left for a sweep."
      : `${readSkill("sweep")}\n\nThis round's sweep has time for about ${plural(room, "run")}.`;

  const rounds = history.filter(({ sweep }) => sweep).slice(-SWEEPS_SHOWN);
  const findings = (await stored.rounds(rounds.toReversed())).flatMap(({ number, verdict, sweep }) => {
    if (!sweep) return [];
    const effects = describeEffects(sweep).map((line) => `  - ${line}`);
    return [
      `- Round ${number}, ${verdict}, in ${oneLine(sweep.request.file, 100)}: ${describeRuns(sweep)}`,
      ...effects,
    ];
  });
  return [
    { title: "When to sweep", body: offer, maxBytes: 2000 },
    { title: "What the latest sweeps found", body: findings.join("\n"), maxBytes: 3000 },
  ];
}
