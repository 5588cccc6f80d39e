import { Advisers, type Site } from "../agents/advisers.ts";
import { messageOf } from "../base/errors.ts";
import { type Observer, readSkill } from "../base/system/host.ts";
import { plural } from "../base/text/text.ts";
import { NO_SPEND } from "../records/budget.ts";
import type { ProjectHead } from "./inspect.ts";
import { check, describeRefusal, proposalSchema, tasksCitedBy, verdictsSchema } from "./pure/dream/operations.ts";
import { reviewPrompt, studyPrompt } from "./pure/dream/study.ts";
import type { Draft } from "./pure/entries/draft.ts";
import type { MemoryBranch } from "./store/branch.ts";
import { noStudy, type Study } from "./store/dream.ts";
import type { LedgerSet } from "./store/ledger-set.ts";
import { bookDream } from "./store/spending.ts";

const TASKS_SHOWN = 8;

/** One agent proposes, code checks, and a second agent reviews. Whatever goes wrong, the fixed rules still apply. */
export const studyAt =
  (place: Pick<Site, "remote" | "context">) =>
  (project: ProjectHead) =>
  (draft: Draft, ledgerSet: LedgerSet, branch: MemoryBranch) =>
    study({ ...place, config: project.config, commit: project.base.sha }, draft, ledgerSet, branch);

async function study(site: Site, draft: Draft, ledgerSet: LedgerSet, branch: MemoryBranch): Promise<Study> {
  const booking = await bookDream(branch, site.config, new Date().toISOString());
  if (booking.kind === "refused")
    return noStudy(
      `No agent was asked, since the repository's daily ${booking.budget} budget is spent or reserved. The next dream tries again.`,
    );
  let advisers: Advisers | undefined;
  try {
    advisers = await Advisers.open({ ...site, share: booking.share }, "dream");
    const found = await consult(advisers, site.context.observer, draft, ledgerSet);
    return { ...found, checked: `${found.checked} ${advisers.cost()}` };
  } catch (error) {
    site.context.signal.throwIfAborted();
    const problem = advisers?.mask(messageOf(error)) ?? messageOf(error);
    // If the failure cost money, the same news is not offered again, since it would cost that every night.
    const done = Boolean(advisers?.spend.tokens || advisers?.spend.tokensUnknown);
    const next = done ? "The agent is asked again when something is new." : "The next dream asks the agent again.";
    return { ...noStudy(`Only the fixed rules ran. ${next}`), done, problems: [problem] };
  } finally {
    await advisers?.close();
    // A booking that stays is on the safe side, and the answer that was paid for must not be lost over it.
    await booking.settle(advisers?.spend ?? NO_SPEND).catch(() => {});
  }
}

async function consult(advisers: Advisers, observer: Observer, draft: Draft, ledgerSet: LedgerSet): Promise<Study> {
  const folder = `ARCHIVE/dreams/${draft.at.slice(0, 19).replaceAll(":", "")}`;
  // The dream has already reported any ledger that cannot be read.
  const load = async (tasks: string[]) => {
    const loaded = [];
    for (const task of tasks) loaded.push(await ledgerSet.facts(task).catch(() => undefined));
    return loaded.filter((facts) => facts !== undefined);
  };
  const latest = await load(ledgerSet.tips.slice(0, TASKS_SHOWN).map(({ task }) => task));
  observer.phase("the dream's agent");
  const proposed = await advisers.ask(
    "agent",
    studyPrompt(readSkill("dream-consolidate"), draft, latest),
    proposalSchema,
  );
  const study: Study = { ...noStudy(""), done: true, transcripts: { [`${folder}/proposal.log`]: proposed.transcript } };
  if (!proposed.answer)
    return {
      ...study,
      checked: `The ${proposed.by} agent gave no readable answer, so nothing of it was applied. See ${folder}/.`,
    };

  const { operations } = proposed.answer;
  await load(tasksCitedBy(operations));
  const proposals = operations.flatMap((operation) => {
    const checked = check(draft, operation, ledgerSet.loaded);
    if (checked.kind === "valid") return { operation, checked };
    study.refusals.push(describeRefusal(operation, `${checked.problem}.`));
    return [];
  });
  study.checked = `The ${proposed.by} agent proposed ${plural(operations.length, "operation")}, and ${proposals.length} passed the checks. See ${folder}/.`;
  if (proposals.length === 0) return study;

  observer.phase("the dream's review");
  const judged = await advisers.ask(
    "review",
    reviewPrompt(readSkill("dream-review"), draft, proposals),
    verdictsSchema,
  );
  const transcript = `${folder}/review.log`;
  study.transcripts[transcript] = judged.transcript;
  study.reviewed = proposals.map(({ operation }, at) => {
    const verdicts = judged.answer?.verdicts.filter(({ number }) => number === at + 1) ?? [];
    const verdict = verdicts.find(({ pass }) => !pass) ?? verdicts[0];
    const said = verdict ? `${verdict.pass ? "passed" : "failed"} it: "${verdict.reason}"` : "gave no verdict on it";
    return {
      operation,
      pass: verdict?.pass === true,
      review: `A second agent (${judged.by}) ${said} (${transcript}).`,
    };
  });
  return study;
}
