// Each invariant was made to fail by breaking the product on purpose. Two such breaks are not caught. Reading a list
// of several pages only once needs a deletion between two requests, which regressions.test.ts stages. Keeping a winner
// whose incumbent has moved does no harm, since git refuses the push; tests/engine/search/lanes.test.ts holds that
// rule.

import { isDeepStrictEqual } from "node:util";
import { LedgerCommit } from "../../src/engine/ledger/layout.ts";
import { wasClosed } from "../../src/engine/records/reasons.ts";
import { FORMAT, isWork, type LedgerRecord, type RecordOf } from "../../src/engine/records/records.ts";
import { branchRef, candidateRef, experimentBranch } from "../../src/engine/records/refs.ts";
import { statusComment } from "../../src/engine/report/views.ts";
import { isRound } from "../../src/engine/search/next.ts";
import { pairsWanted } from "../../src/engine/search/plan.ts";
import { foldAll } from "../../src/engine/state/fold.ts";
import { nextClaimSeed } from "../../src/engine/state/seeds.ts";
import {
  baselineOf,
  bestOf,
  holdersOf,
  inLane,
  isFree,
  type LaneState,
  otherLanes,
  roundOf,
  type TaskState,
} from "../../src/engine/state/state.ts";
import { ISSUE } from "./github.ts";
import { type Attempt, codeOf, isSlow, lossOf } from "./machine.ts";
import { describe, type Said, stands } from "./people.ts";
import type { World } from "./world.ts";

/** A schedule that has come to rest. What people and runners did is known from them, not from the ledger. */
interface Ending {
  world: World;
  task: TaskState;
  records: LedgerRecord[];
  of<Type extends LedgerRecord["type"]>(type: Type): RecordOf<Type>[];
}

/** Yields what is wrong. */
type Invariant = (ending: Ending) => Generator<string>;

const repeatedIn = <Item>(items: Item[]): Item[] => items.filter((item, index) => items.indexOf(item) !== index);
const paid = (attempts: Attempt[]): number => attempts.reduce((sum, { paidUsd }) => sum + paidUsd, 0);
const sourceOf = ({ post }: Said): string =>
  `${post.kind === "comment" ? (post.thread === ISSUE ? "issue" : "pull") : post.kind}-${post.id}`;
const ours = ({ github }: World, key: string) =>
  github.posts.filter(({ body }) => body.startsWith(`<!-- loopwright:${key} -->`));
const isResultOf = (record: LedgerRecord, { result }: Attempt): boolean =>
  (record.type === "won" ? "round" : record.type) === result?.type && record.at === result.at;
/** A pull request that a task never learned of, because it ended first, is not read. */
const audible = ({ world, task }: Ending): Said[] =>
  world.people.said.filter(({ post }) => post.thread === ISSUE || task.publishing.pull);

/** The job itself may have seen a later state, if the reply to its push was lost. */
function whenTaken(records: LedgerRecord[], lease: string): LaneState {
  const taken = records.findIndex((record) => record.type === "taken" && record.lease === lease);
  return inLane(foldAll(null, records.slice(0, taken + 1)), lease);
}

/** Whether a job that took a lease in the state `task` could have recorded the result that its runner held. */
function couldRecord(task: LaneState, { task: then, result, purpose }: Attempt): boolean {
  if (task.lanes.epoch !== then.lanes.epoch) return false;
  if (result?.type === "round")
    return roundOf(task) === result.number ? isRound(task.lease.holder.purpose) : isFree(task, result.number);
  return (
    // A baseline that was made in a round's place is held under that round's number.
    task.lease.holder.round === then.lease.holder.round &&
    task.lanes.works === then.lanes.works &&
    task.branch.head === then.branch.head &&
    task.lease.holder.purpose === purpose
  );
}

const INVARIANTS: Record<string, Invariant> = {
  *"the state is the fold of the records"({ task, records }) {
    const folded = JSON.parse(JSON.stringify({ format: FORMAT, foldedBy: "source", ...foldAll(null, records) }));
    for (const [key, stored] of Object.entries({ ...folded, ...task }))
      if (!isDeepStrictEqual(folded[key], stored) || !(key in task))
        yield `${key} is ${JSON.stringify(stored)}, and folds to ${JSON.stringify(folded[key])}.`;
  },

  *"no round lost or recorded twice"({ world, task, records, of }) {
    const { attempts, recorded } = world.actions;
    const waited = of("won").map(({ round }) => round.number);
    const works = records.filter(isWork).filter((work) => work.type !== "round" || !waited.includes(work.number));
    const numbers = of("round").map(({ number }) => number);
    for (const number of [...repeatedIn(numbers), ...repeatedIn(waited)]) yield `Round ${number} is there twice.`;
    for (const number of waited) if (!numbers.includes(number)) yield `Round ${number} won, and was never recorded.`;
    for (const [index, round] of of("round").entries()) {
      if (round.number !== index + 1) world.count("out of order");
      if (task.settings.lanes === 1 && round.number !== index + 1)
        yield `Round ${round.number} is in place ${index + 1}.`;
      if (world.git.refs.get(candidateRef(task.id, round.number)) !== round.commit)
        yield `The ref of round ${round.number} is not its commit.`;
    }
    // The pairs of a claim that ran side by side are one result.
    const results = works.filter((work, index) => work.type !== "claim-run" || works[index - 1]?.lease !== work.lease);
    for (const at of repeatedIn(results.map((work) => work.at))) yield `The result of ${at} is recorded twice.`;
    for (const { at } of recorded) if (!works.some((work) => work.at === at)) yield `The result of ${at} is gone.`;
    for (const lease of repeatedIn(attempts.map(({ lease }) => lease))) yield `Two jobs worked on lease ${lease}.`;
    for (const [index, held] of attempts.entries()) {
      const again = attempts.slice(index + 1).find(({ runner }) => runner === held.runner);
      if (held.result && again && couldRecord(whenTaken(records, again.lease), held))
        yield `${held.runner} held the result of lease ${held.lease}, and worked again in ${again.lease}.`;
    }
    if (world.git.refs.get(branchRef(experimentBranch(task.id))) !== task.branch.head)
      yield "The branch is not at the head.";
  },

  *"only measured gains are kept"({ world, task, of }) {
    const reverts = of("reverted").map(({ commit }) => commit);
    for (let commit = task.branch.head; commit !== of("started")[0].head; ) {
      const [parent] = world.git.commits.get(commit).parents;
      if (!world.measured.has(codeOf(world, commit))) yield `${commit} is on the branch, and was never measured.`;
      if (!reverts.includes(commit) && lossOf(world, commit) >= lossOf(world, parent))
        yield `${commit} is no better than its parent.`;
      commit = parent;
    }
    for (const { verdict, combined, requeued } of of("round")) {
      if (verdict === "kept" && combined?.rounds.length > 1) world.count("kept together");
      if (requeued) world.count("conflict");
    }
    if (of("combined").some(({ apart }) => apart)) world.count("fell apart");
  },

  *"hardware decides no verdict"({ world, task, of }) {
    for (const { number, verdict, why, parent, commit, measurement, firstRun } of of("round")) {
      if (!measurement) continue;
      if (firstRun) world.count("ran twice");
      if (why.some(({ code }) => code === "elsewhere")) world.count("lost elsewhere");
      const gain = lossOf(world, parent) - lossOf(world, commit);
      const score = why.findLast(({ code }) => code === "score");
      if (score && Math.abs(score.level - score.value - gain) > 0.1)
        yield `Round ${number} gains ${gain}, and was judged as ${score.value} against ${score.level}.`;
      const brokeLimit = measurement.stopped?.code === "too-slow" || measurement.checks.at(-1).status === "failed";
      if (isSlow(world, commit) ? verdict === "kept" : brokeLimit)
        yield `The limit on time was wrong for round ${number}.`;
      if (measurement.stopped?.code === "hopeless" && gain > 0) yield `Round ${number} was stopped, and gains ${gain}.`;
    }
    const gain = lossOf(world, of("started")[0].head) - lossOf(world, task.branch.head);
    if (task.branch.incumbent && Math.abs(baselineOf(task) - bestOf(task) - gain) > 0.1)
      yield `The task gains ${gain}, and is said to go from ${baselineOf(task)} to ${bestOf(task)}.`;
  },

  *"the incumbent is not run at every change of hardware"({ world, records, of }) {
    const keys = of("reference-run").map(({ commit, measurement }) => `${commit} on ${measurement.testbed.cpu}`);
    for (const key of repeatedIn(keys)) yield `${key} is recorded twice.`;
    const submitted = world.submitted.filter(
      ({ attempt, baseline, isBaseline }) => isRound(attempt.purpose) && !baseline && !isBaseline,
    );
    // A run may be lost with its job.
    const cutShort = submitted.filter(({ attempt }) => !records.some((it) => isWork(it) && it.lease === attempt.lease));
    if (submitted.length > keys.length + cutShort.length)
      yield `${submitted.length} runs made ${keys.length} references.`;
    const gone = world.tally["hardware goes"] ?? 0;
    if (world.cluster.isMixed && of("baseline").length > 1 + gone)
      yield `There are ${of("baseline").length} baselines, and hardware went ${gone} times.`;
    if (of("baseline").length > 1) world.count("moved");
  },

  *"a claim has its planned pairs, each on one hardware"({ world, records }) {
    let task = null;
    for (const [index, record] of records.entries()) {
      if (record.type === "claim-run") {
        const { ending } = task.search;
        if (records[index - 1].type === "claim-run") world.count("pairs side by side");
        if (ending && ending.pairs.length >= pairsWanted(task, ending)) yield `Record ${index} is one pair too many.`;
        if (record.measurements.some(({ seed }) => seed !== nextClaimSeed(task)))
          yield `Record ${index} has another seed.`;
        if (new Set(record.measurements.map(({ testbed }) => testbed.cpu)).size > 1) yield `Record ${index} is mixed.`;
      }
      if (record.type === "concluded" && record.claim?.pairs.some(({ failed }) => failed))
        yield `A pair of record ${index} is said to have failed.`;
      task = foldAll(task, [record]);
    }
  },

  *"only candidates are stopped, and are discarded"({ records }) {
    for (const record of records) {
      const runs = [record.measurement, record.reduction?.measurement, ...(record.measurements ?? [])];
      if (!runs.some((run) => run?.stopped)) continue;
      if (record.verdict !== "discarded" || record.repairs?.length > 0)
        yield `The ${record.type} of ${record.at} was stopped early.`;
    }
  },

  *"lanes keep apart"({ records }) {
    let task = null;
    for (const record of records) {
      task = foldAll(task, [record]);
      const claims = holdersOf(task).filter(({ purpose: kind }) => kind);
      if (task.lanes.leases.length > task.settings.lanes) yield `There are ${task.lanes.leases.length} leases.`;
      for (const key of ["round", "todo"])
        for (const it of repeatedIn(claims.flatMap((holder) => holder[key] ?? [])))
          yield `Two lanes hold ${key} ${it}.`;
      const kinds = claims.map(({ purpose: kind }) => kind).filter((kind) => kind !== "round");
      const alone = kinds.find((kind) => !["combine", "refresh", "repeat"].includes(kind));
      if (repeatedIn(kinds).length > 0 || (alone && claims.length > 1)) yield `${kinds} ran beside other work.`;
      if (record.type !== "leased" || !record.allowance.usd) continue;
      // A lease that turns out to be for a repeat asks no agent, so its money is free again.
      const promised = task.lanes.leases.reduce(
        (sum, { allowance, holder }) => sum + (holder?.purpose === "repeat" ? 0 : (allowance.usd ?? 0)),
        task.cost.spent.usd,
      );
      if (promised > task.budget.usd + 1e-6) yield `$${promised} of $${task.budget.usd} is spent or promised.`;
    }
  },

  *"one pull request"({ world: { github }, task }) {
    const least = github.thread(ISSUE).state === "open" ? 1 : 0;
    if (github.pulls.length < least || github.pulls.length > 1) yield `There are ${github.pulls.length}.`;
    if (least > 0 && task.publishing.pull?.number !== github.pulls[0]?.number) yield "The ledger does not name it.";
  },

  *"one check a round"({ world, of }) {
    const names = world.github.checks.map(({ name }) => name);
    for (const { number } of of("round")) {
      const { length } = names.filter((name) => name === `Loopwright round ${number}`);
      if (length !== 1) yield `Round ${number} has ${length}.`;
    }
    const claims = of("concluded").filter(({ claim }) => claim);
    const due = [...of("round"), ...of("baseline"), ...of("reverted"), ...claims].length;
    if (names.length !== due) yield `${due} reports have the checks ${names.join(", ")}.`;
  },

  *"each comment once"({ world, task, of }) {
    const shown = ours(world, "status").filter(({ deleted }) => !deleted);
    if (shown.length !== 1) yield `There are ${shown.length} status comments.`;
    else if (!shown[0].body.endsWith(statusComment(task, "https://github.test/lab/model", null).trim()))
      yield "The status comment is out of date.";
    const keys = of("commanded").flatMap(({ ok, key }) => (ok ? [] : key));
    if (!wasClosed(task.stop?.cause)) keys.push(`stop-${task.stop?.record}`);
    for (const key of keys) if (ours(world, key).length !== 1) yield `${key} has ${ours(world, key).length} notices.`;
  },

  *"each command run once and acknowledged"(ending) {
    const { of, records } = ending;
    for (const said of audible(ending)) {
      const runs = of("commanded").filter(({ comment }) => comment?.source === sourceOf(said));
      const most = said.command && said.byWriter ? 1 : 0;
      // A command from before the label belongs to no task.
      const least = stands(said) && said.post.id > Number(of("started")[0].labelling) ? most : 0;
      if (runs.length > most || runs.length < least) yield `${describe(said)} ran ${runs.length} times.`;
      const reactions = runs.map(({ ok }) => (ok ? "+1" : "confused"));
      if (stands(said) && said.post.kind !== "review" && String([...said.post.reactions]) !== String(reactions))
        yield `${describe(said)} has the reactions [${[...said.post.reactions]}].`;
    }
    const done = records.filter(isWork).flatMap((work) => ("order" in work && work.order) || []);
    for (const order of repeatedIn(done)) yield `Order ${order} was carried out twice.`;
  },

  *"no guidance lost"(ending) {
    const { world, task, records } = ending;
    const rounds = world.actions.attempts.filter(
      ({ purpose, result }) => purpose === "round" && result?.type === "round",
    );
    const recorded = rounds.filter((attempt) => records.some((record) => isResultOf(record, attempt)));
    for (const word of world.people.foreignWords)
      if (JSON.stringify(records).includes(word)) yield `A stranger's ${word} is in the ledger.`;
    const pushes = [...world.git.commits].filter(([sha]) => world.lookedMsOf.has(sha));
    const endedBefore = (attempt: Attempt, { task }: Attempt) =>
      records.slice(0, task.records).some((record) => isResultOf(record, attempt));
    for (const said of audible(ending).filter(({ byWriter }) => byWriter)) {
      const waiting = task.steering.guidance.find(({ source }) => source === sourceOf(said));
      if (!stands(said) && waiting) yield `${describe(said)} was deleted, and still stands.`;
      const { word, post } = said;
      if (!stands(said) || !word) continue;
      const given = recorded.filter(({ brief }) => brief.includes(word));
      const times = given.length + Number(waiting?.text.includes(word) ?? false);
      const pinned = said.command === "pin";
      if (
        pinned
          ? !waiting?.pinned || !waiting.text.includes(word)
          : times < 1 || (times > 1 && task.settings.lanes === 1)
      )
        yield `${describe(said)} reached ${given.length} rounds, and ${waiting ? "waits" : "does not wait"}.`;
      // It is due in the first round that was decided on after it was written.
      const due = recorded.filter(({ lease, resumed, task: { publishing } }) => {
        const [sha = ""] = pushes.find(([, { files }]) => String(files["state.json"]).includes(`"${lease}"`)) ?? [];
        const knewPull = String(world.git.file(world.git.commits.get(sha)?.parents[0] ?? "", "state.json"));
        const read = post.thread === ISSUE || (publishing.pull && knewPull.includes(`"${publishing.pull.url}"`));
        return read && !resumed && (world.lookedMsOf.get(sha) ?? 0) > said.changedMs;
      });
      const missed = pinned
        ? due.find((attempt) => !given.includes(attempt))
        : due.find((attempt) => !given.includes(attempt) && !given.some((other) => endedBefore(other, attempt)));
      if (missed) yield `${describe(said)} missed the round of lease ${missed.lease}.`;
    }
  },

  *"no spend past the budget"({ world, task, records, of }) {
    const { attempts } = world.actions;
    const claims = of("taken");
    const billedAt = new Map(records.flatMap((it, index) => ("spend" in it ? [[it.lease, index]] : [])).reverse());
    // A dead runner's bill is on its own disk, so it can be counted only when that runner takes another lease.
    const known = (lease: string | null, state: TaskState) => {
      const upTo = lease ? claims.findIndex((holder) => holder.lease === lease) + 1 : claims.length;
      return attempts.filter((attempt) => {
        const place = claims.findIndex((holder) => holder.lease === attempt.lease);
        const ended = records.findIndex((it) => it.type === "lost" && it.lease === attempt.lease);
        const returned = claims
          .slice(place + 1, upTo)
          .some((holder) => holder.runner === attempt.runner && ended >= 0 && records.indexOf(holder) > ended);
        // The state names only the latest leases that were billed, so the records are asked.
        return returned || (billedAt.get(attempt.lease) ?? Number.POSITIVE_INFINITY) < state.records;
      });
    };
    for (const { lease, purpose, task: before } of attempts) {
      if (!["round", "revisit", "refresh"].includes(purpose)) continue;
      const usd = paid(known(lease, before));
      if (usd >= Number(before.budget.usd)) yield `Lease ${lease} began with $${usd} of $${before.budget.usd} spent.`;
      const inFlight = otherLanes(before).filter(({ holder }) => holder.round).length + before.lanes.winners.length;
      if (before.progress.rounds + inFlight >= before.budget.rounds) yield `Lease ${lease} began after the last round.`;
      if (before.status !== "running") yield `Lease ${lease} began while the task was ${before.status}.`;
    }
    const usd = paid(known(null, task));
    if (task.cost.spent.usd !== usd) yield `The ledger counts $${task.cost.spent.usd} of $${usd}.`;
  },

  *"calm brings no faults"({ world, of }) {
    const calm = of("leased").filter(({ at }) => Date.parse(at) > world.calmMs);
    const closed = world.github.threads.some(({ state }) => state === "closed");
    for (const { lease, fault } of [...of("lost"), ...of("released")])
      if (!closed && fault?.kind === "failed" && calm.some((leased) => leased.lease === lease))
        yield `Lease ${lease}: ${fault.reason}`;
    for (const { reason } of of("blocked")) if (!/attempts in a row failed/.test(reason)) yield reason;
    // An error of the product's own must not pass for the network's.
    for (const { fault } of of("released"))
      if (fault?.kind === "failed" && !/Bad Gateway|Unavailable|Bad credentials|cancelled/.test(fault.reason))
        yield fault.reason;
  },
};

export async function checkInvariants(world: World): Promise<void> {
  const { task, ledgerTip } = world;
  if (!task || !ledgerTip) return;
  const records = await new LedgerCommit(world.git, ledgerTip).records();
  const of = ((type) => records.filter((record) => record.type === type)) as Ending["of"];
  for (const { type } of records) world.count(`record ${type}`);
  for (const [name, invariant] of Object.entries(INVARIANTS))
    for (const detail of invariant({ world, task, records, of })) world.violate(name, detail);
}
