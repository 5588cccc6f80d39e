import { formatSeconds } from "../base/duration.ts";
import { bullets, paragraphs, section, sentences, table } from "../base/text/blocks.ts";
import { formatMetric } from "../base/text/numbers.ts";
import { code, fenced, head, inline, listSome, plural } from "../base/text/text.ts";
import { type Denied, describeDenied, merged } from "../records/denied.ts";
import { describeFinding, passedOf } from "../records/measurement.ts";
import type { CapabilitySearch, MemoryUse } from "../records/memory.ts";
import { type RecordOf, verdictText } from "../records/records.ts";
import { baselineFolder, revertFolder, runSetFolder } from "../records/refs.ts";
import { incumbentOn } from "../search/hardware.ts";
import { foldAll } from "../state/fold.ts";
import { titleOfTip } from "../state/owed.ts";
import { standingOf, type TaskState } from "../state/state.ts";
import { noiseOf } from "../stats/belief.ts";
import { caveatsOf, selfReportedLine } from "./parts/caveats.ts";
import { planLine } from "./parts/claim.ts";
import { curvesSection } from "./parts/curves.ts";
import { artifactList, checksSection, costSection, logSection, metricsSection } from "./parts/measurement.ts";
import { sweepSection } from "./parts/sweep.ts";

type Round = RecordOf<"round">;

/** The report of a round, kept in the ledger and shown in its check run. Each part has a limit, so the log always has room. */
export function roundReport(task: TaskState, round: Round, log: string): string {
  const { measurement } = round;
  // Of rounds that are kept together, the first has already become the incumbent.
  const alike = measurement && task.branch.incumbent ? incumbentOn(task, measurement.testbed) : standingOf(task);
  const incumbent = round.commit === task.branch.head ? null : alike;
  return paragraphs(
    `## Round ${round.number}: ${verdictText(round)}`,
    `**Result:** ${inline(round.reason, 1000)}`,
    round.requeued && "This says nothing against the idea.",
    combinedLine(round),
    `**Idea**, from ${inline(round.driver)}: ${inline(round.idea)}`,
    round.hypothesis && `**Hypothesis:** ${inline(round.hypothesis, 500)}`,
    round.todo && `**From the queue:** ${inline(round.todo.text)}`,
    round.passedOver && `**Not tried, and still in the queue:** ${inline(round.passedOver.text)}`,
    round.buildsOn !== undefined && `**Builds on** the candidate of round ${round.buildsOn}.`,
    withdrawalLine(round),
    deniedSection(round.denied ?? []),
    measurement && curvesSection(measurement, incumbent),
    measurement && checksSection(measurement),
    bullets(round.review?.findings.map((finding) => inline(describeFinding(finding), 800)) ?? [], 5000),
    round.sweep && sweepSection(round.sweep, noiseOf(task.search.belief)),
    diffSection(round),
    measurement && metricsSection(measurement, incumbent, task.settings.evaluation.metric),
    measurement && task.branch.footprint.selfReported && inline(selfReportedLine(task), 600),
    costSection(round.spend, measurement, round.phases),
    agentSection(round),
    logSection(measurement?.failureLog || log),
    artifactList(measurement?.artifacts, runSetFolder(round.number)),
  );
}

function withdrawalLine({ withdrawal }: Round): string {
  if (!withdrawal) return "";
  const { round, reason, ruling, finding } = withdrawal;
  const outcome = {
    upheld: "The reviewer agrees.",
    dismissed: "The reviewer does not agree.",
    open: "A person has to decide.",
  };
  return `**Withdraws round ${round}:** ${inline(`${reason.replace(/\.$/, "")}. ${outcome[ruling]} ${finding}`.trim(), 1000)}`;
}

function combinedLine({ combined }: Round): string {
  if (!combined) return "";
  const { rounds, first } = combined;
  const shared = `, in one commit of rounds ${listSome(rounds.map(String), 20)}, which share the result`;
  return `It first won${first.metric === null ? "" : ` with ${formatMetric(first.metric)}`} on an incumbent that moved meanwhile. So it was measured again on the new one${rounds.length > 1 ? shared : ""}.`;
}

function diffSection({ commit, files, diff, combined, leftOut, rulings }: Round): string {
  const count = (lines: number | null, sign: string) => (lines === null ? "binary" : `${sign}${lines}`);
  return section(
    "Diff",
    commit &&
      (diff
        ? `Commit ${commit}${combined ? ", in which this round's part is" : ":"} ${plural(diff.files, "file")}, +${diff.added} −${diff.removed}.`
        : `Commit ${commit}, changing ${listSome(files.map(code), 5)}.`),
    table(
      ["File", "Added", "Removed"],
      diff?.largest.map(({ path, added, removed }) => [code(path), count(added, "+"), count(removed, "−")]) ?? [],
      2500,
    ),
    leftOut.length > 0 && `**Left out of the commit:** ${listSome(leftOut.map(code), 5)}`,
    table(
      ["Policy", "Files", "Decision"],
      rulings.map(({ action, paths, decision, why }) => [
        action,
        listSome(paths.map(code), 3),
        `${decision}: ${inline(why)}`,
      ]),
      2500,
    ),
  );
}

function agentSection({ trials, repairs, responses, memory, note, idea }: Round): string {
  return section(
    "What the agent did",
    note.trim() !== idea && note && fenced(head(note, 4000)),
    table(
      ["Trial run", "Ending", "Time"],
      trials.map(({ command, ending, seconds }) => [code(command), inline(ending), formatSeconds(seconds)]),
      1500,
    ),
    bullets(
      repairs.map(
        ({ crash, note }) => `**Repair** after a crash. ${inline(crash, 400)} The agent: ${inline(note, 400)}`,
      ),
      2500,
    ),
    table(
      ["Guidance given", "What the agent says it did"],
      responses.map(({ author, text, response }) => [
        `From ${inline(author)}: ${inline(text, 200)}`,
        response ? inline(response) : "It did not say.",
      ]),
      7000,
    ),
    memory && describeUse(memory),
  );
}

export function baselineReport(task: TaskState, baseline: RecordOf<"baseline">, log: string): string {
  const { measurement } = baseline;
  const after = foldAll(task, [baseline]);
  const { metric } = task.settings.evaluation;
  return paragraphs(
    `## ${titleOfTip(task, baseline)}`,
    `**Result:** ${metric ? `${inline(metric)} ${formatMetric(measurement.metric)}` : passedOf(measurement)}.`,
    ...Object.entries(measurement.readings ?? {}).map(
      ([name, { line }]) => `**${inline(name)}** is read from lines such as ${code(line)}.`,
    ),
    `**Commit:** ${baseline.commit}${baseline.commit === task.branch.head ? "" : ", which a person pushed"}`,
    bullets([planLine(after), ...caveatsOf(after)].filter(Boolean).map((line) => inline(line, 600))),
    hostsLine(task, baseline),
    deniedSection(merged(measurement.checks.map(({ denied }) => denied))),
    curvesSection(measurement, null),
    checksSection(measurement),
    metricsSection(measurement, null, metric),
    costSection(baseline.spend, measurement),
    logSection(measurement.failureLog || log),
    artifactList(measurement.artifacts, baselineFolder(task.branch)),
  );
}

function hostsLine({ settings: { sandbox } }: TaskState, { footprint: { hosts } }: RecordOf<"baseline">): string {
  if (!hosts) return "**Network:** open. Candidates can reach whatever this machine can.";
  if (sandbox.network === false) return "**Network:** none for the evaluation.";
  const list = (entries: string[]) => listSome(entries.map(code), 50);
  return sentences(
    "**Network:**",
    hosts.length > 0 && `setup and this run used ${list(hosts)}, and candidates may too.`,
    sandbox.hosts.length > 0 && `sandbox.hosts allows ${list(sandbox.hosts)}.`,
    hosts.length + sandbox.hosts.length > 0
      ? "Any other is refused."
      : "setup and this run used no host, so candidates get none.",
  );
}

const deniedSection = (denied: Denied[]): string =>
  section("Refused by the sandbox", bullets(denied.map((it) => inline(describeDenied(it), 1500))));

export function revertReport(reverted: RecordOf<"reverted">, log: string): string {
  const { round, also = [], commit, measurement, spend } = reverted;
  return paragraphs(
    `## Without round ${[round, ...also].join(", ")}`,
    `**Commit:** ${commit}`,
    checksSection(measurement),
    metricsSection(measurement, null),
    costSection(spend, measurement),
    logSection(log),
    artifactList(measurement.artifacts, revertFolder(reverted)),
  );
}

export function refreshReport({ reason, summary, ideas, spend }: RecordOf<"refreshed">): string {
  const list = ideas.map((idea, index) => `${index + 1}. ${inline(idea, 1500)}`).join("\n");
  return paragraphs(
    "## A new plan",
    `**Why:** ${inline(reason)}.`,
    inline(summary, 2000),
    list,
    costSection(spend, null),
  );
}

function describeUse({ given, used, search }: MemoryUse): string {
  const ids = given.map((id) => `\`${id}\`${used.includes(id) ? " (used)" : ""}`);
  const [searched, ...details] = search ? describeSearch(search).map((line) => inline(line, 600)) : [];
  return paragraphs(ids.length > 0 && `**Memory given:** ${ids.join(", ")}`, searched, bullets(details)).trimEnd();
}

function describeSearch({ trigger, layers, chosen, rejected, reachedOutside }: CapabilitySearch): string[] {
  return [
    `Capability search (${trigger}): ${chosen ? `chose ${chosen.name}, from ${chosen.from}` : "nothing was chosen"}. Outside search was ${reachedOutside ? "" : "not "}reached.`,
    ...layers.map(({ layer, status, why }) => `${layer}: ${status}, ${why}`),
    ...rejected.map(({ name, why }) => `rejected ${name}: ${why}`),
  ];
}
