import { bullets, present } from "../../base/text/blocks.ts";
import { inline, listSome, plural } from "../../base/text/text.ts";
import { describeUndoing } from "../../records/search.ts";
import { needsSeed } from "../../search/one-seed.ts";
import { movedSince } from "../../state/one-scale.ts";
import {
  auditOf,
  claimOf,
  formatLevel,
  formatShift,
  oriented,
  overwrittenIn,
  spell,
  type TaskState,
  undoingOf,
} from "../../state/state.ts";
import { noiseOf } from "../../stats/belief.ts";

const SEED_LINE = 'seed = int(os.environ.get("LOOPWRIGHT_SEED", 0))';
const NAMED = 3;

export const selfReportedLine = ({ settings }: TaskState): string =>
  `${settings.evaluation.metric} is self-reported: editable code prints it. To fix that, have the run save its output, and add a "score" command of protected code that reads it as data.`;

/** What a reader should know before believing the numbers. */
export function caveatsOf(task: TaskState): string[] {
  const { settings, search } = task;
  const { footprint, pushedByOthers, incumbent } = task.branch;
  const { metric, holdout } = settings.evaluation;
  if (!incumbent) return [];
  if (!metric) return undoneLines(task);
  const idle = search.undone.flatMap(({ round, why }) => (why.code === "idle" ? String(round) : []));
  return present(
    ...doubtLines(task),
    seedLine(task),
    footprint.selfReported && selfReportedLine(task),
    holdout && incumbent.testbed.sandbox === "none" && "There is no sandbox, so the holdout is not sealed.",
    ...nightLines(task),
    movedLine(task),
    ...undoneLines(task),
    reopenedLine(task),
    idle.length > 0 && `Pruning took out the changes of round ${listSome(idle, 20)}, which did nothing measurable.`,
    pushedByOthers &&
      "People have pushed to the branch. The result includes their commits, which may have replaced parts of the agent's changes.",
  );
}

export const caveatList = (task: TaskState): string => bullets(caveatsOf(task).map((caveat) => inline(caveat, 600)));

export function seedLine(task: TaskState): string {
  const { origin, belief } = task.search;
  if (!needsSeed(task) || !origin) return "";
  const label = 'so any gain will be labelled "one seed" and not confirmed';
  const none = 'write "noise: none" if seeds play no part';
  if (origin.seedReaders.length === 0)
    return `The evaluation does not read LOOPWRIGHT_SEED at the baseline, ${label}. Seed it with a line such as ${SEED_LINE}, or ${none}, and start a new task.`;
  return noiseOf(belief) === 0 && !claimOf(task)
    ? `Every seed gave the same number, ${label}. Check that the seed is really used, or ${none}, and start a new task.`
    : "";
}

/** Reasons to think that the gain is not real, which no reviewer has settled. */
export function doubtLines(task: TaskState): string[] {
  const { jumps, withdrawals } = task.search;
  const audit = auditOf(task);
  const overwritten = overwrittenIn(task);
  // The keep that replaced a jump has its gain, and so is the one to read.
  const heirsOf = (round: number): number[] => overwritten.get(round)?.flatMap(heirsOf) ?? [round];
  const unread = audit?.review ? [] : [...new Set(jumps.flatMap(heirsOf))].filter((round) => !undoingOf(task, round));
  const disputed = withdrawals.filter(({ round, ruling }) => ruling !== "dismissed" && !undoingOf(task, round));
  return present(
    unread.length > 0 &&
      `The gain of round ${listSome(unread.map(String), 5)} is a jump far beyond anything that the task had seen, and nobody has reviewed it. Read it for a leak or for gaming of the metric.`,
    ...disputed
      .slice(-NAMED)
      .map(
        ({ round, by, reason, ruling }) =>
          `The agent of round ${by} holds${ruling === "upheld" ? ", and the reviewer agrees," : ""} that the gain of round ${round} is not real: ${reason}`,
      ),
    audit && !audit.review && `The whole diff was not reviewed. ${audit.problem}`,
  );
}

/** What the search has made of surprises. */
function nightLines(task: TaskState): string[] {
  const { belief, undone } = task.search;
  const { evaluation } = task.settings;
  const scored = (value: number | null) => (value === null ? "failed" : formatLevel(task, oriented(evaluation, value)));
  const isExplained = (seed: number) => undone.some(({ why }) => why.code === "unstable" && why.seed === seed);
  const runs = belief.odd
    .filter(({ seed }) => !isExplained(seed))
    .map(
      ({ seed, value, badSeed, passedLater }) =>
        `seed ${seed} (${scored(value)}${badSeed ? ", with earlier code too" : passedLater ? ", but not when run again" : ""})`,
    );
  const shifts = belief.shifts.map(
    ({ afterRounds, by }) =>
      `by about ${formatShift(task, oriented(evaluation, by))} (noticed after ${plural(afterRounds, "measured round")})`,
  );
  return present(
    runs.length > 0 &&
      `Set aside as odd, and no part of the search's estimates: ${listSome(runs.toReversed(), NAMED)}.`,
    shifts.length > 0 &&
      `The machine shifted: with the same code, ${evaluation.metric} moved ${listSome(shifts.toReversed(), NAMED)}. Later rounds were judged by the new level.`,
  );
}

/** Says so if the task's earlier scores are from other hardware than its later ones. */
export function movedLine(task: TaskState): string {
  const by = movedSince(task, 0);
  const rounds = task.hardware.moves.at(-1)?.afterRounds ?? 0;
  return by === 0
    ? ""
    : `After ${plural(rounds, "round")} the task moved to other hardware, where the same code's ${task.settings.evaluation.metric} differs by about ${formatShift(task, by)}. That is no gain or loss: the baseline's estimate and the chart allow for it, and earlier rounds' own scores do not.`;
}

function reopenedLine(task: TaskState): string {
  const { reopened } = task.search;
  const rounds = listSome(reopened.map(String).toReversed(), 5);
  return (
    rounds &&
    `${reopened.length > 1 ? "Rounds" : "Round"} ${rounds} may have lost unfairly: to a bad seed, a shift in the scores or a keep that is gone. ${spell(task, "revisit N")} tries a round again.`
  );
}

const undoneLines = ({ search }: TaskState): string[] =>
  search.undone
    .filter(({ why }) => why.code !== "idle" && why.code !== "with")
    .slice(-NAMED)
    .map(({ round, why }) => `Round ${round} was ${describeUndoing(why)}.`);
