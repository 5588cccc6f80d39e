import type { Agent } from "../agents/choose.ts";
import { commitSubject } from "../base/text/inert.ts";
import { allPassed } from "../records/measurement.ts";
import type { RecordOf } from "../records/records.ts";
import { fallsApart, standingReview } from "../search/winners.ts";
import { nextWinners } from "../state/lanes.ts";
import type { Winner } from "../state/state.ts";
import { messageFor } from "./candidate.ts";
import type { LaneRound } from "./lane.ts";
import { catchUp, moveChange } from "./move.ts";
import type { Outcome } from "./result.ts";
import { measureCandidate, type Tried } from "./trial.ts";

/** Puts the waiting winners onto the incumbent, in one commit, and measures that. */
export async function runCombine(started: LaneRound, reviewer: () => Agent | null): Promise<Outcome> {
  // The winners are chosen once there is a device, since more may have come by then.
  const { release } = await started.bench.devices.hold();
  started.lane.holdUntilRecorded(release);
  const round = await catchUp(started);
  const { task, meter } = round;
  const { members, conflicts, candidate } = await combine(round, nextWinners(task));
  const result = (
    outcome: Pick<Tried, "judgement" | "measurement" | "review" | "logs">,
    commit: string | null,
  ): Outcome => {
    const { judgement, measurement, review, logs } = outcome;
    const record: RecordOf<"combined"> = {
      type: "combined",
      ...meter.stamp(),
      ...judgement,
      parent: task.head,
      commit,
      measurement,
      review,
      rounds: members.map(({ round }) => round.number),
      conflicts,
      apart: fallsApart(task, members, judgement, measurement),
    };
    return { kind: "result", result: { record, logs } };
  };
  if (!candidate)
    return result(
      {
        judgement: { verdict: "discarded", reason: "The incumbent holds this change already." },
        measurement: null,
        logs: {},
      },
      null,
    );

  const reviewed = standingReview(task, members);
  const built = { kind: "ready" as const, ...candidate, files: [], leftOut: [], rulings: [] };
  const tried = await measureCandidate(round, reviewed ? () => null : reviewer, built, {
    label: `round-${members[0]?.round.number}`,
    measured: release,
  });
  if (tried.kind !== "tried") return tried;
  const run = tried.measurement;
  const measurement = reviewed && run && allPassed(run) ? { ...run, checks: [...run.checks, reviewed] } : run;
  return result({ ...tried, measurement }, tried.candidate.commit);
}

async function combine({ bench: { project }, task }: LaneRound, winners: Winner[]) {
  const members: Winner[] = [];
  const conflicts: number[] = [];
  const unchanged = await project.treeOf(task.head);
  let candidate: { commit: string; tree: string } | null = null;
  for (const winner of winners) {
    const { parent: from, commit: to, parameters, number } = winner.round;
    const onto: string = candidate?.commit ?? task.head;
    const moved = to ? await moveChange(project, onto, { from, to, whole: parameters !== undefined }) : null;
    // One that only clashes with another winner waits, since that one may yet fail.
    if (moved?.kind !== "tree" && !candidate) conflicts.push(number);
    if (moved?.kind !== "tree") continue;
    if (moved.tree === unchanged && candidate) continue;
    members.push(winner);
    if (moved.tree === unchanged) break;
    candidate = { tree: moved.tree, commit: await project.keep(moved.tree, task.head, messageOf(task, members)) };
  }
  return { members, conflicts, candidate };
}

function messageOf(task: LaneRound["task"], members: Winner[]): string {
  const rounds = members.map(({ round }) => round).sort((a, b) => a.number - b.number);
  const numbers = rounds.map(({ number }) => number);
  if (rounds.length === 1) return messageFor(task, rounds[0]?.idea ?? "", numbers);
  const ideas = rounds.map(({ idea }) => `- ${commitSubject(idea)}\n`).join("");
  return messageFor(task, `Combine rounds ${numbers.join(", ")}`, numbers, `${ideas}\n`);
}
