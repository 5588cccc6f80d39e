import { z } from "zod";
import { formatMetric, formatRough, formatScores } from "../base/text/numbers.ts";
import { head, listSome, plural } from "../base/text/text.ts";
import { BUDGETS } from "./budget.ts";
import { describeRulings, rulingSchema } from "./change.ts";
import { checkSchema, describeFailure } from "./measurement.ts";
import { describeStop, stopSchema } from "./stop.ts";

export const verdictSchema = z.enum(["kept", "discarded", "crashed", "rejected", "unchanged"]);
export type Verdict = z.infer<typeof verdictSchema>;

const failureSchema = checkSchema.pick({ kind: true, name: true, detail: true });

/** What kept a winner off the branch. */
const hindranceSchema = z.discriminatedUnion("code", [
  z.object({ code: z.enum(["ended", "solved", "pushed", "waiting", "outdone"]) }),
  z.object({ code: z.literal("unmeasurable"), tries: z.int() }),
]);

/** One ground for a verdict. A verdict lists its grounds in the order in which they arose. */
export const reasonSchema = z.discriminatedUnion("code", [
  z.object({
    code: z.literal("score"),
    metric: z.string(),
    value: z.number(),
    /** The incumbent's estimated score, and how the value compares with it. */
    level: z.number(),
    relation: z.enum(["better", "worse", "equal"]),
    noise: z.number().nullable(),
    expectedGain: z.number(),
    kept: z.boolean(),
  }),
  z.object({ code: z.literal("check-failed"), check: failureSchema }),
  /** Unless it `isEarly`, the run had ended before it could be stopped. */
  z.object({ code: z.literal("stopped"), stop: stopSchema, isEarly: z.boolean().default(true) }),
  /** It looked hopeless, was left to finish, and won. `next` is what the task does with such runs from now on. */
  z.object({ code: z.literal("late-win"), stop: stopSchema, next: z.enum(["careful", "off"]) }),
  z.object({ code: z.literal("broke"), checks: z.array(failureSchema), more: z.int() }),
  z.object({ code: z.literal("nothing-broke"), passed: z.int(), checks: z.int() }),
  z.object({ code: z.literal("repeat"), round: z.int(), fate: z.enum([...verdictSchema.options, "reverted"]) }),
  z.object({ code: z.literal("unchanged"), leftOut: z.array(z.string()) }),
  z.object({ code: z.literal("out-of-scope"), detail: z.string() }),
  z.object({
    code: z.literal("secret"),
    path: z.string(),
    variable: z.string().optional(),
    isPassedOn: z.boolean().optional(),
  }),
  z.object({ code: z.literal("policy"), rulings: z.array(rulingSchema) }),
  /** `findings` is null if the agent program's own verifier objected. */
  z.object({ code: z.literal("unverified"), findings: z.array(z.string()).nullable() }),
  z.object({ code: z.literal("over-cap"), detail: z.string() }),
  /** A line of the agent's note could not be carried out. */
  z.object({ code: z.literal("bad-line"), line: z.enum(["Sweep", "Builds on"]), detail: z.string() }),
  z.object({ code: z.literal("no-better-values"), runs: z.int() }),
  z.object({ code: z.literal("unreviewed"), detail: z.string() }),
  /** Its gain is far beyond anything that the task had seen. */
  z.object({ code: z.literal("jump"), isReviewed: z.boolean() }),
  z.object({ code: z.literal("measured-again"), with: z.array(z.int()) }),
  /** It ran on other hardware than the task's own. The incumbent scores `offset` more there, if that is known. */
  z.object({ code: z.literal("elsewhere"), machine: z.string(), offset: z.number().nullable() }),
  /** Its first run was on other hardware, and gave `value`. The verdict is that of its run on the task's own. */
  z.object({ code: z.literal("ran-twice"), machine: z.string(), value: z.number().nullable() }),
  z.object({ code: z.literal("overruled"), by: hindranceSchema, ref: z.string() }),
  z.object({ code: z.enum(["no-effect", "already-held", "conflict"]) }),
  /** Stored as text, with no more specific code. */
  z.object({ code: z.literal("words"), text: z.string(), byScore: z.boolean() }),
]);

export type Reason = z.infer<typeof reasonSchema>;
export type Hindrance = z.infer<typeof hindranceSchema>;

/** Whether the score alone explains a verdict. Where it does not, reports show the reason too. */
export const isByScore = (why: Reason[]): boolean =>
  why.every((reason) =>
    reason.code === "words"
      ? reason.byScore
      : ["score", "nothing-broke", "no-effect", "measured-again", "ran-twice", "jump"].includes(reason.code),
  );

export const describeReasons = (why: Reason[]): string => why.map(describeReason).join(" ");

/** The same without a reviewer's words, which may give the rubric away. */
export const withoutReviews = (why: Reason[]): string =>
  why
    .map((reason) => {
      const isReview = reason.code === "check-failed" ? reason.check.kind === "review" : reason.code === "unverified";
      if (isReview) return "The reviewer refused it.";
      if (reason.code === "unreviewed") return "But it could not be reviewed.";
      // Nothing tells whose words a stored text holds.
      return reason.code === "words" && !reason.byScore ? "" : describeReason(reason);
    })
    .join(" ");

function describeReason(reason: Reason): string {
  switch (reason.code) {
    case "score":
      return describeScore(reason);
    case "no-effect":
      return "The edit had no effect on it: perhaps a config file or a flag overrides it, or the run loads another copy of the code.";
    case "check-failed":
      return `The ${describeFailure(reason.check)}.`;
    case "stopped":
      return `${reason.isEarly ? "Stopped early, as the" : "The"} run ${describeStop(reason.stop)}.`;
    case "late-win":
      return `The run had ${describeStop(reason.stop)}. It won all the same, so from now on ${reason.next === "off" ? "no run is stopped as hopeless" : "a run has to be much further behind to be stopped"}.`;
    case "broke":
      return `Broke what passed before: ${reason.checks.map(describeFailure).join(", ")}${reason.more > 0 ? ` and ${reason.more} more` : ""}.`;
    case "nothing-broke":
      return `${reason.passed} of ${reason.checks} checks pass, and nothing broke.`;
    case "repeat": {
      const { round, fate } = reason;
      const words = fate === "reverted" ? "was taken out again" : fate === "crashed" ? "crashed" : `was ${fate}`;
      return `This is the change of round ${round}, which ${words}, so it was not measured again.`;
    }
    case "unchanged":
      return `The agent changed nothing.${reason.leftOut.length > 0 ? ` Left out, as ignored, too large, a by-product or not editable: ${listSome(reason.leftOut)}.` : ""}`;
    case "out-of-scope":
      return reason.detail;
    case "secret": {
      const plain = reason.isPassedOn ? " If that is no secret, move it from env to vars." : "";
      return `The change to ${reason.path} holds the value of ${reason.variable ? `the secret ${reason.variable}` : "a secret"}.${plain}`;
    }
    case "policy": {
      const [first] = reason.rulings;
      const actions = describeRulings(reason.rulings);
      return first?.decision === "deny"
        ? `The policy denies ${actions}: ${first.why}.`
        : `It waits for a writer to approve ${actions}.`;
    }
    case "unverified":
      return reason.findings
        ? head(`The verifier did not pass the work: ${reason.findings.join(" ")}`, 1000)
        : "The host's verifier did not pass the work.";
    case "over-cap":
      return `The agent ${reason.detail}, so its work was deleted.`;
    case "bad-line":
      return `The note's "${reason.line}:" line could not be carried out. ${reason.detail}`;
    case "no-better-values":
      return reason.runs > 0
        ? `In ${plural(reason.runs, "run")}, the sweep found no values that it expects to beat the incumbent's.`
        : "The sweep made no run, and the agent changed nothing.";
    case "unreviewed":
      return `But it could not be reviewed. ${reason.detail}`;
    case "jump":
      return `That is a jump far beyond anything that the task had seen, and ${reason.isReviewed ? "the reviewer found no leak" : "nobody has reviewed it for a leak"}.`;
    case "measured-again":
      return `Measured again on the newer incumbent${reason.with.length > 0 ? `, with round ${listSome(reason.with.map(String), 16)}` : ""}:`;
    case "elsewhere":
      return `It ran on other hardware, ${reason.machine}${reason.offset === null ? "" : ", and is compared with the incumbent's run there"}.`;
    case "ran-twice":
      return `That is its run on the task's own hardware, after a first on ${reason.machine}${reason.value === null ? "" : ` that gave ${formatMetric(reason.value)}`}.`;
    case "overruled":
      return `But ${describeHindrance(reason.by)}, so it stays at ${reason.ref}.`;
    case "already-held":
      return "The incumbent holds this change already.";
    case "conflict":
      return "Its change conflicts with the newer incumbent, so its idea is back in the queue.";
    case "words":
      return reason.text;
  }
}

function describeScore(score: Extract<Reason, { code: "score" }>): string {
  const { metric, value, level, relation, noise, expectedGain, kept } = score;
  const verb = relation === "equal" ? (kept ? "equals" : "only equals") : `is ${relation} than`;
  const [own, theirs] = formatScores(value, level, noise);
  const against = noise
    ? `the incumbent's estimated ${theirs}; allowing for noise of ${formatRough(noise)}, ${expectedGain > 0 ? "a" : "no"} gain is expected`
    : theirs;
  return `${metric} ${own} ${verb} ${against}${kept && expectedGain <= 0 ? ", and it is less code" : ""}.`;
}

const HINDRANCES = {
  ended: "the task had ended",
  solved: "every check passed already",
  pushed: "somebody pushed to the branch meanwhile",
  waiting: "it has not been measured on the newest incumbent",
  outdone: "another lane found better values meanwhile",
};

export const describeHindrance = (by: Hindrance): string =>
  by.code === "unmeasurable" ? `${by.tries} tries to measure it on the newer incumbent failed` : HINDRANCES[by.code];

/** Why a task paused, or why its search ended. */
export const causeSchema = z.discriminatedUnion("code", [
  z.object({ code: z.literal("target"), oneSeed: z.boolean() }),
  z.object({ code: z.literal("budget"), budget: z.enum(BUDGETS.map(({ name }) => name)) }),
  z.object({ code: z.literal("converged"), rounds: z.int() }),
  z.object({ code: z.literal("unlabelled"), label: z.string() }),
  z.object({ code: z.literal("asked"), by: z.string(), note: z.string() }),
  /** Round `by` holds the keep of `round` invalid, and there is no reviewer to decide. */
  z.object({ code: z.literal("withdrawal"), round: z.int(), by: z.int(), reason: z.string() }),
  z.object({ code: z.enum(["solved", "holdout-failed", "review-failed", "exhausted", "by-hand", "reverted"]) }),
  z.object({ code: z.enum(["issue-closed", "pull-closed", "pull-merged"]) }),
  z.object({ code: z.enum(["interrupted", "one-round", "orders-done", "not-started", "awaits-resume"]) }),
  /** Stored as text, with no more specific code. */
  z.object({ code: z.literal("words"), text: z.string() }),
]);

export type Cause = z.infer<typeof causeSchema>;

const PLAIN_CAUSES = {
  solved: "all checks pass",
  "holdout-failed": "the target was met, but the gain failed on the holdout",
  "review-failed": "the reviewer refused the changes",
  exhausted: "every combination has been tried",
  "by-hand": "stopped by hand",
  reverted: "stopped after a revert",
  "issue-closed": "issue closed",
  "pull-closed": "pull request closed",
  "pull-merged": "pull request merged",
  interrupted: "interrupted",
  "one-round": "stopped after one round",
  "orders-done": "what was asked for is done",
  "not-started": "not started yet",
  "awaits-resume": "waiting to be resumed",
};

export function describeCause(cause: Cause): string {
  switch (cause.code) {
    case "target":
      return `target reached${cause.oneSeed ? ", on one seed" : ""}`;
    case "budget":
      return `${cause.budget} budget spent`;
    case "converged":
      return `converged, with no keep in ${cause.rounds} rounds`;
    case "unlabelled":
      return `the ${cause.label} label was removed`;
    case "asked":
      return `${cause.by} asked${cause.note && ` (${cause.note})`}`;
    case "withdrawal":
      return `the agent of round ${cause.by} holds that the gain of round ${cause.round} is not real (${cause.reason})`;
    case "words":
      return cause.text;
  }
  return PLAIN_CAUSES[cause.code];
}

export const wasClosed = (cause: Cause | undefined): boolean =>
  cause?.code === "issue-closed" || cause?.code === "pull-closed" || cause?.code === "pull-merged";

/** The budget that ran out, if that is the cause. */
export const budgetIn = (cause: Cause | undefined): (typeof BUDGETS)[number] | undefined =>
  BUDGETS.find(({ name }) => cause?.code === "budget" && cause.budget === name);
