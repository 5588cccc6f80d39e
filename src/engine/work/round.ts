import { isDeepStrictEqual } from "node:util";
import { byteLength, oneLine } from "../base/text/text.ts";
import { briefFor, ladderParts, laneParts } from "../brief/briefing.ts";
import { readNote } from "../brief/pure/note.ts";
import { ideaOfLines, linesIn } from "../brief/pure/note-lines.ts";
import { fateOfTodo } from "../brief/pure/queued-idea.ts";
import { editsFromTo } from "../checkout/edits.ts";
import type { Snapshot } from "../checkout/project.ts";
import { filesOf } from "../evaluation/executor.ts";
import { type Candidate, commitEdits } from "../job/candidate.ts";
import { allowedDiffOf } from "../job/evidence.ts";
import { checkOut, type Job, proposerOf, type Result } from "../job/job.ts";
import { Journal } from "../job/recovery.ts";
import { recallFor, useOf } from "../memory/recall.ts";
import { isSpent, lessSpend } from "../records/budget.ts";
import { curvesCsv, ofPoint, SWEEP_CURVES_FILE, together } from "../records/curves.ts";
import { describeDenied, merged } from "../records/denied.ts";
import { unnamedIdea } from "../records/records.ts";
import { sweepCsv } from "../report/parts/sweep.ts";
import { planOf } from "../search/plan.ts";
import { adding, judgeRefusal } from "../search/verdict.ts";
import { isBuilding, roundOf } from "../state/state.ts";
import { type Assessed, type Attempt, answersTo, assess, resultOf, unmeasured } from "./assess.ts";
import { mendedSchema, propose, proposeRepair } from "./propose.ts";
import { ruleOnWithdrawal } from "./reviews.ts";
import { type Shaped, shape, withValues } from "./shape/shape.ts";

/** One idea: brief, agent, commit, run, verdict, review and repair. The worker then records it with one push. */
export async function runRound(job: Job): Promise<Result> {
  const { task, checkout } = job;
  const agent = proposerOf(job);
  const journal = Journal.open(job, agent);
  const base = await checkOut(job, journal.entry.base, journal.edits);

  const todo = task.queue.todos.find(({ id }) => id === task.lease.holder?.todo) ?? null;
  const { parts: recalled, search } = await recallFor(job, todo?.text);
  const parts = [...ladderParts(task), ...laneParts(task, todo !== null), ...recalled];
  const brief = await briefFor(job, isBuilding(task) ? "build" : "propose", todo, parts);

  const proposal = await propose(job, journal, base, brief, todo);
  const { note, objection, logs } = proposal;
  const said = readNote(note);
  const lines = linesIn(note);
  const queued = fateOfTodo(proposal, journal.edits.length > 0 || Boolean(lines.sweep || lines.buildsOn));
  const named = said.idea || oneLine(queued.todo?.wish ?? queued.todo?.text ?? "", 200) || ideaOfLines(lines);
  const attempt = { idea: named || unnamedIdea(roundOf(task)), hypothesis: said.hypothesis };

  const candidate = await commitEdits(checkout, task, base, attempt.idea);
  const isStray = candidate.kind === "refused" && candidate.refusal.code === "out-of-scope";
  const allowedDiff = isStray && (await allowedDiffOf(job, base, journal.edits));
  const asItStands: Shaped = { candidate, left: lines, given: proposal.guidance.map(({ id }) => id) };
  const isWork = candidate.kind === "ready" || Boolean(lines.sweep || lines.buildsOn);
  const first =
    objection && (isWork || objection.code === "over-cap")
      ? { ...unmeasured(task, candidate, judgeRefusal(objection)), shaped: asItStands }
      : await shapeAndAssess(job, base, asItStands, attempt);
  const mended = agent.isOurs ? await repair(job, first, { base, attempt, note }) : first;
  const { shaped, ...last } = await withoutSweep(job, mended, attempt);
  const { sweep, curves = [], buildsOn } = shaped;
  const idea = withValues(attempt.idea, shaped);

  const { withdrawal, transcript = "" } = (await ruleOnWithdrawal(job, note)) ?? {};
  const hypothesis = last.judgement.verdict === "kept" ? said.hypothesis : null;
  return resultOf(
    job,
    {
      ...last,
      denied: [...journal.entry.denied, ...last.denied],
      logs: {
        ...logs,
        ...allowedDiff,
        ...last.logs,
        "withdrawal.log": transcript,
        "sweep.csv": sweep ? sweepCsv(sweep) : "",
        [SWEEP_CURVES_FILE]: curvesCsv(together(curves.map((each, index) => [ofPoint(index), each]))),
      },
    },
    {
      ...said,
      ...answersTo(proposal.guidance, note),
      idea,
      note,
      driver: agent.name,
      ...queued,
      withdrawal,
      buildsOn,
      sweep,
      trials: journal.entry.trials.map(({ log: _, ...trial }) => trial),
      briefBytes: byteLength(logs["brief.md"] ?? ""),
      memory: useOf(last.on, proposal.recalled, { note, idea, hypothesis, trials: logs["trials.log"], search }),
    },
  );
}

/** An agent's candidate, with how it came about. */
type Tried = Assessed & { shaped: Shaped };

async function shapeAndAssess(job: Job, base: Snapshot, edited: Shaped, attempt: Attempt): Promise<Tried> {
  const shaped = await shape(job, base, edited, attempt.idea);
  const idea = withValues(attempt.idea, shaped);
  const assessed = await assess(job, shaped.candidate, { ...attempt, idea, sweepSeconds: shaped.sweep?.seconds });
  return { ...assessed, shaped, logs: { ...(shaped.log && { "evaluation.log": shaped.log }), ...assessed.logs } };
}

/** An edit whose sweep could not begin, and was not mended, is still an idea. It is measured as it stands. */
async function withoutSweep(job: Job, tried: Tried, attempt: Attempt): Promise<Tried> {
  const { shaped, judgement, repairs, denied, logs } = tried;
  if (!shaped.untuned) return tried;
  const assessed = await assess(job, shaped.untuned, attempt);
  return {
    ...assessed,
    judgement: adding(assessed.judgement, ...judgement.why),
    shaped,
    repairs,
    denied: [...denied, ...assessed.denied],
    logs: { ...logs, ...assessed.logs },
  };
}

/** A typo should not cost an idea, so the agent gets the crash's log and a few more tries within the round. */
async function repair(
  job: Job,
  first: Tried,
  { base, attempt, note }: { base: Snapshot; attempt: Attempt; note: string },
): Promise<Tried> {
  const { task, checkout, checkpoint } = job;
  let last = first;
  for (let number = 1; number <= task.settings.stuck.repairs; number++) {
    const crashed = last;
    const { judgement, measurement, shaped } = crashed;
    const isOfLine = judgement.why.some(({ code }) => code === "bad-line");
    if (judgement.verdict !== "crashed" || !(measurement || isOfLine)) break;
    const step = `repair ${number} of ${crashed.trees.at(-1)}`;
    if (!checkpoint.find(step, mendedSchema) && !hasRoom(job)) break;
    const output = measurement?.failureLog ?? shaped.log ?? "";
    const crash = { reason: judgement.reason, log: [output, ...merged(crashed.denied).map(describeDenied)].join("\n") };
    const edits = await editsFromTo(checkout.project.git, base.commit, shaped.candidate.commit ?? base.commit);
    const mended = await checkpoint.once(step, mendedSchema, () => proposeRepair(job, base, edits, { ...crash, note }));
    const repairs = [...crashed.repairs, { crash: crash.reason, note: oneLine(mended.note, 400) }];
    const denied = [...crashed.denied, ...(mended.denied ?? [])];
    last = { ...crashed, repairs, denied, logs: { ...crashed.logs, [`repair-${number}.log`]: mended.transcript } };
    if (!mended.edits) break;
    await checkout.prepare(base.commit, mended.edits);
    const candidate = await commitEdits(checkout, task, base, attempt.idea);
    // A repair that quotes a line which has been carried out does not ask for it again.
    const left = isOfLine ? { ...shaped.left, ...linesIn(mended.note) } : {};
    const treeOf = ({ commit }: Candidate) => checkout.project.treeOf(commit ?? base.commit);
    const isSame = isDeepStrictEqual([await treeOf(candidate), left], [await treeOf(shaped.candidate), shaped.left]);
    if (isSame || (candidate.kind === "ready" ? crashed.trees.includes(candidate.tree) : !isOfLine)) break;
    const again = await shapeAndAssess(job, base, { ...shaped, candidate, left }, attempt);
    const crashLogs = {
      ...filesOf({ log: "", curves: {} }),
      [`crash-${number}.log`]: crashed.logs["evaluation.log"] ?? "",
    };
    last = {
      ...again,
      repairs,
      trees: [...crashed.trees, ...again.trees],
      denied: [...denied, ...again.denied],
      logs: { ...last.logs, ...crashLogs, ...again.logs },
    };
  }
  return last;
}

/** Whether the budget and the runner's job have room for one more turn of the agent and its evaluation. */
function hasRoom({ task, meter, hasTime }: Job): boolean {
  const left = lessSpend(task.lease.allowance, meter.spend);
  return !isSpent({ ...left, seconds: left.seconds - planOf(task).runSeconds }) && hasTime("round");
}
