import { z } from "zod";
import { hashOf } from "../../base/text/hash.ts";
import { oneLine, plural } from "../../base/text/text.ts";
import type { Snapshot } from "../../checkout/project.ts";
import type { Point } from "../../config/tune-space.ts";
import { type Candidate, editsBetween, messageFor, underPolicy } from "../../job/candidate.ts";
import type { Job } from "../../job/job.ts";
import type { Curves } from "../../reading/series.ts";
import type { RecordOf } from "../../records/records.ts";
import { describeValues, type Sweep, type SweepRequest } from "../../records/sweep.ts";
import { conclude, onlyCrashes, openSweep, sweepSeconds } from "../../search/sweep.ts";
import { hasOtherLanes, roundOf } from "../../state/state.ts";
import { sum } from "../../stats/sample.ts";
import { runPoints } from "./points.ts";
import { tunableOf } from "./tunable.ts";

/** How many earlier sweeps a sweep may begin with. The optimiser models no more points than a few have. */
const EARLIER_SWEEPS = 6;

export type Tuned = { sweep?: Sweep; curves?: Curves[] } & (
  | { candidate: Candidate }
  | { problem: string; log?: string }
);

/** Tunes the values in `edited`, and gives the candidate with the best. `before` is the round's sweep from before a repair. */
export async function sweepOn(
  job: Job,
  base: Snapshot,
  edited: Candidate,
  { request, idea, given, before }: { request: SweepRequest; idea: string; given: string[]; before: Sweep | undefined },
): Promise<Tuned> {
  const { task, lane, checkout, checkpoint } = job;
  const { project } = checkout;
  const start = edited.commit ?? base.commit;
  const tunable = await tunableOf(job, base, start, request);
  if ("problem" in tunable) return tunable;
  const { subject, treeWith } = tunable;
  const opening = openSweep(task, subject, await earlierSweeps(job, subject.conditions));

  const candidateWith = async (values: Point): Promise<Candidate> => {
    const tree = await treeWith(values);
    const commit = await project.keep(tree, base.commit, messageFor(task, [{ round: roundOf(task), idea }]));
    const edits = await editsBetween(project.git, base.commit, commit);
    const files = edits.length > 0 ? [...new Set([...edited.files, request.file])] : [];
    return underPolicy(project, task, { parent: base.commit, commit, tree, files, leftOut: edited.leftOut }, edits);
  };

  const allowed = await checkpoint.once("time for sweeps", z.number(), async () => sweepSeconds(await lane.latest()));
  if (hasOtherLanes(task)) await lane.announce({ idea: oneLine(idea, 200), sweepSeconds: allowed });
  const key = hashOf(JSON.stringify([await project.treeOf(start), subject.conditions, request]));
  const seconds = allowed - (before?.seconds ?? 0);
  const { points, curves, cut, failureLog, refused } = await runPoints(job, {
    key,
    opening,
    seconds,
    given,
    isEdited: start !== base.commit,
    candidateWith,
  });

  const { chosen, effects } = conclude(task, opening, points);
  const values = refused ?? chosen;
  const sweep: Sweep = {
    request,
    conditions: subject.conditions,
    settings: subject.settings,
    level: opening.level,
    points,
    reused: opening.reused,
    cut,
    chosen: values,
    tree: await treeWith(values),
    effects,
    runs: points.length + (before?.runs ?? 0),
    seconds: sum(points.map((point) => point.seconds)) + (before?.seconds ?? 0),
  };
  const [crash] = points.filter(({ ending }) => ending === "crashed");
  if (crash && !refused && onlyCrashes(opening, points) && points.every(({ ending }) => ending === "crashed")) {
    const count = points.filter(({ ending }) => ending === "crashed").length;
    const problem = `Every run crashed, ${plural(count, "run")} in all. With ${describeValues(crash.values)}, the ${crash.detail}. Mend the code or the ranges: a whole number needs "type": "integer".`;
    return { sweep, curves, problem, log: failureLog };
  }
  if (sweep.tree !== (await project.treeOf(base.commit)))
    return { sweep, curves, candidate: await candidateWith(values) };
  const refusal = { code: "no-better-values", runs: points.length } as const;
  return { sweep, curves, candidate: { ...edited, kind: "refused", commit: null, files: [], refusal } };
}

async function earlierSweeps({ history, stored }: Job, conditions: string): Promise<RecordOf<"round">[]> {
  const rounds = history.filter(({ sweep }) => sweep?.conditions === conditions).slice(-EARLIER_SWEEPS);
  return stored.rounds(rounds);
}
