import { InputError } from "../../engine/base/errors.ts";
import { Git } from "../../engine/base/git/git.ts";
import { oneLine } from "../../engine/base/text/inert.ts";
import { intentOfText } from "../../engine/config/intent/intent.ts";
import { freezeSettings } from "../../engine/config/settings.ts";
import { entryCalled, forget, promote, remember, rollBack } from "../../engine/memory/pure/commands.ts";
import type { Draft } from "../../engine/memory/pure/entries/draft.ts";
import { describeExpiry } from "../../engine/memory/pure/entries/expiry.ts";
import { asPlainText, KIND_LABELS, renderChange, renderEntry } from "../../engine/memory/pure/entries/render.ts";
import { type Entry, MEMORY_BRANCH } from "../../engine/memory/pure/entries/schema.ts";
import { MEMORY_BYTES, recall } from "../../engine/memory/pure/recall/recall.ts";
import { readRecallable } from "../../engine/memory/recall.ts";
import { MemoryBranch } from "../../engine/memory/store/branch.ts";
import type { Session } from "../session/drive.ts";
import type { Where } from "./index.ts";

const CHANGES_SHOWN = 10;
const PLACES: Record<Entry["place"], string> = {
  active: "ACTIVE.md",
  learnings: "LEARNINGS.md",
  inbox: "Inbox, which no brief sees",
};
const WORDS = { remember, forget, promote };

const now = (): string => new Date().toISOString();

export async function branchOf(session: Session, { remote, json }: Where & { json?: boolean }): Promise<MemoryBranch> {
  const { checkout } = session;
  if (remote === undefined) {
    if (!json) await pointToRemote(session);
    return new MemoryBranch(checkout.remote);
  }
  const names = (await checkout.git.text(["remote"])).split("\n").filter(Boolean);
  if (!names.includes(remote))
    throw new InputError(
      `There is no remote "${remote}". ${names.length > 0 ? `Choose from: ${names.join(", ")}.` : "Leave out --remote."}`,
    );
  return new MemoryBranch(await checkout.remoteOf({ remoteName: remote }));
}

/** Tasks on GitHub read the remote's memory, and somebody who has fetched one probably means that. */
async function pointToRemote({ checkout, terminal }: Session): Promise<void> {
  const fetched = await checkout.git.text([
    "for-each-ref",
    "--format=%(refname:lstrip=2)",
    "refs/remotes/*/loopwright/**",
  ]);
  const name = /^(.+?)\/loopwright\//.exec(fetched)?.[1];
  if (name) terminal.notice(`This is the memory of local tasks. For tasks on GitHub, add --remote ${name}.`);
}

async function writerOf({ checkout }: Session): Promise<{ by: string }> {
  const name = await new Git(null, checkout.host.env).text(["config", "user.name"], { cwd: checkout.dir, accept: [1] });
  return { by: oneLine(name, 100) || checkout.host.env.USER || "a person" };
}

export async function list(session: Session, options: Where & { json?: boolean }): Promise<void> {
  const draft = await (await branchOf(session, options)).read(now(), { inbox: true });
  const { terminal } = session;
  if (options.json)
    return void process.stdout.write(
      `${JSON.stringify({ dreamt: draft.books.dreamt, entries: draft.entries }, null, 2)}\n`,
    );
  if (draft.entries.length === 0)
    terminal.say(
      `${MEMORY_BRANCH} is empty. Add to it with "loopwright memory add", or run "loopwright dream" after a task.`,
    );
  for (const place of ["active", "learnings", "inbox"] as const) {
    const label = (entry: Entry) => (place === "active" ? `(${describeExpiry(entry)})` : `${KIND_LABELS[entry.kind]}:`);
    const lines = draft.in(place).map((entry) => `  ${entry.id}  ${label(entry)} ${oneLine(entry.text, 160)}`);
    if (lines.length > 0) terminal.say([PLACES[place], ...lines].join("\n"));
  }
}

export async function show(session: Session, id: string, where: Where): Promise<void> {
  const entry = entryCalled(await (await branchOf(session, where)).read(now(), { inbox: true }), id);
  session.terminal.say(`${PLACES[entry.place]}\n${asPlainText(renderEntry({ ...entry, written: undefined }))}`);
}

export async function preview(session: Session, goal: string, where: Where): Promise<void> {
  const { checkout, terminal } = session;
  const intent = intentOfText(goal);
  const { memory, evaluation, agent } = freezeSettings(
    await checkout.config((await checkout.head()).sha),
    intent.evaluation,
  );
  const entries = await readRecallable((await branchOf(session, where)).remote, memory, checkout.host, terminal);
  const text = [intent.text, evaluation.metric, ...Object.keys(agent.tune?.parameters ?? {})].join("\n");
  terminal.say(
    recall(entries, { text, metric: evaluation.metric ?? null, tried: [] }, MEMORY_BYTES).text ||
      "Nothing in the memory fits.",
  );
}

export async function write(session: Session, verb: keyof typeof WORDS, text: string, where: Where): Promise<void> {
  const [branch, writer] = await Promise.all([branchOf(session, where), writerOf(session)]);
  session.terminal.say(
    await branch.update(now(), `Apply a writer's ${verb}`, (draft) => WORDS[verb](draft, text, writer)),
  );
}

/** A hand edit is the latest change from when it is committed, though only the next write records it. */
const changeNumbered = async (number: number, { changes }: Draft, branch: MemoryBranch) =>
  changes.find((change) => change.number === number) ?? branch.change(number);

export async function log(session: Session, where: Where): Promise<void> {
  const branch = await branchOf(session, where);
  const draft = await branch.read(now(), { inbox: true });
  const { books } = draft;
  const texts: string[] = [];
  for (let number = Math.max(1, books.changes - CHANGES_SHOWN + 1); number <= books.changes; number++) {
    const change = await changeNumbered(number, draft, branch);
    if (change) texts.push(asPlainText(renderChange(change)));
  }
  session.terminal.say(texts.join("").trim() || "The memory has no recorded change yet.");
}

export async function rollback(
  session: Session,
  wanted: number | undefined,
  options: Where & { entry?: string },
): Promise<void> {
  const [branch, writer] = await Promise.all([branchOf(session, options), writerOf(session)]);
  let number = wanted;
  const reply = await branch.update(now(), "Roll a change back", async (draft) => {
    const latest = draft.books.changes;
    // Fixed on the first try, so that losing a race cannot undo somebody else's change.
    number ??= latest;
    const change = await changeNumbered(number, draft, branch);
    if (change) return rollBack(draft, change, options.entry, writer);
    throw new InputError(
      latest === 0
        ? "The memory has no recorded change yet."
        : `There is no change ${number}. The latest is ${latest}: see "loopwright memory log".`,
    );
  });
  session.terminal.say(reply);
}
