import type { Agents } from "../agents/choose.ts";
import { byteLength } from "../base/text/cut.ts";
import { oneLine } from "../base/text/inert.ts";
import { briefFor, ladderParts } from "../brief/briefing.ts";
import { laneParts } from "../brief/lanes.ts";
import { readNote, responsesIn } from "../brief/pure/note.ts";
import { recallFor, useOf } from "../memory/recall.ts";
import type { RecordOf } from "../records/records.ts";
import { gainOver } from "../search/winners.ts";
import { isBuilding } from "../state/build.ts";
import { roundOf } from "../state/lane.ts";
import { buildCandidate } from "./candidate.ts";
import { Journal } from "./journal.ts";
import type { LaneRound } from "./lane.ts";
import { propose } from "./propose.ts";
import { type Repaired, repairIfCrashed } from "./repair.ts";
import type { Outcome } from "./result.ts";
import { tryCandidate, untried } from "./trial.ts";

/** Brief, agent, scope and policy, commit, evaluation of a clean checkout, repair, verdict. */
export async function runRound(round: LaneRound, agents: Agents): Promise<Outcome> {
  const { bench, task } = round;
  const todo = task.todos.find(({ id }) => id === task.lease?.claim?.todo) ?? null;
  const recalled = await recallFor(round, todo?.text);
  const brief = await briefFor(round, isBuilding(task) ? "build" : "propose", todo, [
    ...(await ladderParts(round)),
    ...(await laneParts(task, todo !== null)),
    ...recalled.parts,
  ]);

  const journal = Journal.open(round, agents.proposer);
  const proposed = await propose({ ...round, recalled: recalled.entries }, agents, journal, brief, todo);
  if (proposed.kind !== "proposed") return proposed;
  const { note, objection, guidance, logs, recalled: given, ...proposal } = proposed.proposal;

  const { idea: stated, ...said } = readNote(note);
  const idea = stated || oneLine(proposal.todo?.text ?? "", 200) || `Round ${roundOf(task)}`;
  const candidate = await buildCandidate(bench, task, round.incumbent, idea);
  const first =
    candidate.kind === "ready" && objection !== null
      ? untried(round, candidate, { verdict: "discarded", reason: objection })
      : await tryCandidate(round, agents.reviewer, candidate, { idea, parameters: proposal.parameters });
  const tried =
    first.kind === "tried" ? await repairIfCrashed(round, agents, first, { idea, note, edits: journal.edits }) : first;
  if (tried.kind !== "tried") return tried;

  const answers = responsesIn(note, guidance.length);
  return roundResult(
    round,
    { ...tried, logs: { ...logs, ...tried.logs } },
    {
      driver: agents.proposer.name,
      idea,
      note,
      ...said,
      ...proposal,
      guidance: guidance.map(({ id }) => id),
      responses: guidance.map(({ author, text }, index) => ({
        author,
        text: oneLine(text, 200),
        response: answers[index] ?? null,
      })),
      briefBytes: byteLength(logs["brief.md"] ?? ""),
      memory: useOf(tried.on, recalled, {
        note,
        idea,
        given,
        logs,
        hypothesis: tried.judgement.verdict === "kept" ? said.hypothesis : null,
      }),
    },
  );
}

type Story = Partial<RecordOf<"round">> & Pick<RecordOf<"round">, "idea" | "driver" | "hypothesis">;

/** `story` is where the candidate came from. */
export function roundResult({ task, meter }: LaneRound, tried: Repaired, story: Story): Outcome {
  const { candidate, judgement, measurement, review, repairs, trees, logs, parent, requeued, diff } = tried;
  const { commit, files, leftOut, rulings } = candidate;
  const record: RecordOf<"round"> = {
    note: "",
    todo: null,
    followUps: [],
    trials: [],
    guidance: [],
    responses: [],
    briefBytes: 0,
    ...story,
    type: "round",
    ...meter.stamp(),
    number: roundOf(task),
    phases: meter.phases,
    ...judgement,
    parent,
    requeued,
    commit,
    files,
    diff,
    leftOut,
    rulings,
    measurement,
    review,
    repairs,
    trees,
  };
  return { kind: "result", result: { record, logs, gain: gainOver(tried.on, measurement) } };
}
