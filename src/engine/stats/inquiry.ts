import {
  type Belief,
  farOff,
  gainOf,
  type Inquiry,
  noiseOf,
  reopen,
  type Sample,
  setAside,
  type Undoing,
} from "./belief.ts";
import { sum } from "./sample.ts";

// Why did a run fail? Line up the causes: the seed, each keep from the oldest, and last the run's own change or plain bad
// luck. The branch as it was before the cause passes on that seed, and every later state fails, so a few runs find it.

/** Before any evidence: failures of each kind in so many runs, and unstable keeps among so many keeps. */
const PRIOR = { own: 0.5, seed: 0.25, runs: 10, unstable: 0.3, keeps: 3 };
/** An unstable keep is expected to fail about one run in this many. */
const RUNS_A_FAILURE = 6;
/** Failures are looked into once this many of them, in expectation, were a keep's doing. */
const WORTH_A_LOOK = 0.25;
/** A search for the cause ends when the keeps are this unlikely to be it. */
const CLEARED = 0.1;
/** In units of the noise: the least that counts as a difference between two runs. */
const CLEAR = 3;
/** A failure wastes runs and fails the claim, so it weighs this many times what it takes off the mean. */
const RISK = 3;

export type Probe = Inquiry["probes"][number];

/** The prior chance of each cause. */
function chancesOf({ blame, keeps, rounds, repeats }: Belief, { source }: Inquiry): number[] {
  const runs = rounds + repeats + PRIOR.runs;
  const unstable = (blame.keep + PRIOR.unstable) / (blame.keeps + PRIOR.keeps);
  const byKeep = keeps.map(({ passes }) =>
    source === "shortfall"
      ? 1
      : (unstable * (RUNS_A_FAILURE - 1)) / ((RUNS_A_FAILURE - 1 + passes) * (RUNS_A_FAILURE + passes)),
  );
  // A claim has run the baseline on the seed, and its result is the incumbent.
  if (source === "shortfall") return [0, ...byKeep, 0];
  const own = (source === "candidate" ? blame.own + PRIOR.own : PRIOR.own / 5) / runs;
  return [source === "divergence" ? 0 : (blame.seed + PRIOR.seed) / runs, ...byKeep, own];
}

function passes(belief: Belief, { value: failed, expected }: Inquiry, { without, value }: Probe): boolean {
  const due = expected - gainOf(belief, without);
  // A failure either takes a fixed amount off the score, or ends at a fixed score.
  const depth = failed === null ? Number.POSITIVE_INFINITY : Math.min(expected, due) - failed;
  const slack = Math.max(depth / 2, CLEAR * (noiseOf(belief) ?? 0));
  return value !== null && due - value <= Math.min(slack, 2 * farOff(belief));
}

/** The keeps to leave out for the branch as it was just after cause number `cause`. */
const after = ({ keeps }: Belief, cause: number): string[] => keeps.slice(cause).map(({ id }) => id);

const probeOf = ({ probes }: Inquiry, without: string[]): Probe | undefined =>
  probes.find((probe) => String(probe.without) === String(without));

/** The chance of each cause, given the probes. They add up to 1, or to 0 if nothing explains the probes. */
function oddsOf(belief: Belief, inquiry: Inquiry): number[] {
  const states = Array.from({ length: belief.keeps.length + 1 }, (_, cause) => {
    const probe = probeOf(inquiry, after(belief, cause));
    return probe && passes(belief, inquiry, probe);
  });
  const [lastGood, firstBad] = [states.lastIndexOf(true), states.indexOf(false)];
  const chances = chancesOf(belief, inquiry).map((chance, cause) =>
    cause > lastGood && (firstBad < 0 || cause <= firstBad) ? chance : 0,
  );
  const total = sum(chances);
  return chances.map((chance) => (total > 0 ? chance / total : 0));
}

const onKeeps = (odds: number[]): number => sum(odds.slice(1, -1));

/** Takes in a run that crashed or was far off. `round` is the round that it was for, if that may be tried again. */
export function noteFailure(
  belief: Belief,
  run: Sample,
  source: Inquiry["source"],
  round: string | null = null,
): Belief {
  const { incumbent, blame } = belief;
  // With `noise: none`, the seed is no cause of anything.
  if (!incumbent || belief.inquiry || belief.declaredNoise === 0) return belief;
  const inquiry = { ...run, expected: incumbent.level.mean, source, round, probes: [] };
  const odds = oddsOf(belief, inquiry);
  const unchecked = blame.unchecked + onKeeps(odds);
  const isFirst = round !== null && blame.own + blame.seed + blame.keep === 0;
  if (!isFirst && unchecked < WORTH_A_LOOK) return closed({ ...belief, blame: { ...blame, unchecked } }, inquiry, odds);
  return { ...belief, inquiry, blame: { ...blame, unchecked: 0 } };
}

/** Whether the inquiry follows a claim, and so is paid for by the hours that the search has left over. */
export const followsClaim = ({ inquiry }: Belief): boolean =>
  inquiry?.source === "shortfall" || inquiry?.source === "divergence";

export const openInquiry = (belief: Belief, inquiry: Inquiry): Belief =>
  belief.keeps.length > 0 ? { ...belief, inquiry, undo: null } : belief;

/** The keeps to leave out of the next run on the inquiry's seed. */
export function nextProbe(belief: Belief): string[] | null {
  const step = belief.inquiry && stepOf(belief, belief.inquiry);
  return step && "probe" in step ? step.probe : null;
}

type Step = { probe: string[] } | { odds: number[]; undo?: Probe };

function stepOf(belief: Belief, inquiry: Inquiry): Step {
  const odds = oddsOf(belief, inquiry);
  const open = odds.flatMap((chance, cause) => (chance > 0 ? cause : []));
  const [first = 0] = open;
  const culprit = open.length === 1 ? belief.keeps[first - 1] : undefined;
  if (culprit) return undoing(belief, inquiry, culprit, odds, after(belief, first - 1));
  const isCleared = inquiry.probes.length > 0 && onKeeps(odds) < CLEARED;
  if (open.length < 2 || isCleared || inquiry.probes.some(({ conflicts }) => conflicts)) return { odds };
  // The incumbent's own run comes first while failures are new: it tells the most, and is of use as a repeat.
  const isNew = inquiry.source === "candidate" && belief.blame.seed + belief.blame.keep < 0.5;
  if (inquiry.probes.length === 0 && (isNew || inquiry.source === "divergence")) return { probe: [] };
  const imbalance = (cause: number) => Math.abs(sum(odds.slice(0, cause + 1)) - 0.5);
  const [cut = first] = open.slice(0, -1).sort((a, b) => imbalance(a) - imbalance(b));
  return { probe: after(belief, cut) };
}

/** The culprit goes alone if the rest pass without it, and else with all that came after it. */
function undoing(
  belief: Belief,
  inquiry: Inquiry,
  culprit: Belief["keeps"][number],
  odds: number[],
  since: string[],
): Step {
  const { value: failed, source, expected } = inquiry;
  const harm =
    failed === null ? Number.POSITIVE_INFINITY : (RISK * (expected - failed)) / (RUNS_A_FAILURE + culprit.passes);
  if (source !== "shortfall" && harm < culprit.gain) return { odds };
  const clear = CLEAR * (noiseOf(belief) ?? 0);
  for (const without of [[culprit.id], since]) {
    const probe = probeOf(inquiry, without);
    if (!probe) return { probe: without };
    if (!passes(belief, inquiry, probe) || probe.value === null) continue;
    if (failed !== null && probe.value - failed <= clear) continue;
    if (source !== "shortfall") return { odds, undo: probe };
    // What is left has to beat the branch with no keep. That runs last, so a machine that speeds up cannot flatter it.
    const none = after(belief, 0);
    if (without.length === none.length) break;
    const last = inquiry.probes.at(-1);
    if (String(last?.without) !== String(none)) return { probe: none };
    return last?.value !== null && probe.value - (last?.value ?? 0) > clear ? { odds, undo: probe } : { odds };
  }
  return { odds };
}

export function noteProbe(belief: Belief, probe: Probe): Belief {
  if (!belief.inquiry) return belief;
  const inquiry = { ...belief.inquiry, probes: [...belief.inquiry.probes, probe] };
  const next = { ...belief, inquiry, blame: { ...belief.blame, probes: belief.blame.probes + 1 } };
  const step = stepOf(next, inquiry);
  if ("probe" in step) return next;
  const ended = closed(next, inquiry, step.odds);
  const { without, value = null } = step.undo ?? {};
  if (!without || value === null) return ended;
  const why: Undoing =
    inquiry.source === "shortfall" ? { code: "unclaimed" } : { code: "unstable", seed: inquiry.seed };
  // The keeps that go with the culprit did no wrong.
  const bystanders = without.slice(1).map((id) => ({ id, retry: true }));
  return { ...reopen(ended, bystanders), undo: { without, why, level: { mean: value, variance: 1 }, waits: false } };
}

function closed(belief: Belief, inquiry: Inquiry, odds: number[]): Belief {
  const { blame } = belief;
  const { source, round } = inquiry;
  if (source === "shortfall") return { ...belief, inquiry: null };
  const [seed = 0, own = 0, keep] = [odds[0], odds.at(-1), onKeeps(odds)];
  const counts = {
    own: blame.own + (source === "candidate" ? own : 0),
    seed: blame.seed + seed,
    keep: blame.keep + keep,
  };
  const next = { ...belief, inquiry: null, blame: { ...blame, ...counts } };
  if (source === "divergence" && own === 1) return setAside(next, inquiry, { passedLater: true });
  if (own >= 0.4 || seed + keep === 0) return next;
  const wronged = round === null ? next : reopen(next, [{ id: round, retry: true }]);
  return setAside(wronged, inquiry, { badSeed: seed > keep && inquiry.probes.length > 0 });
}

/** The chance that some keep makes runs fail, though none has been seen to. */
export function riskOf({ blame, keeps }: Belief): number {
  const unstable = blame.keep / (blame.keeps + PRIOR.keeps);
  return sum(keeps.map(({ passes }) => unstable * (1 - 1 / RUNS_A_FAILURE) ** passes));
}
