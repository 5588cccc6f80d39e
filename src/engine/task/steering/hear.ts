import { attempt, InputError } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { hashOf } from "../../base/text/hash.ts";
import { oneLine } from "../../base/text/text.ts";
import type { LedgerRecord } from "../../records/records.ts";
import type { Guidance } from "../../records/steering.ts";
import { foldAll } from "../../state/fold.ts";
import { spell, type TaskState } from "../../state/state.ts";
import { type CommandFacts, type Obeyed, resuming, wholeReply } from "./command-facts.ts";
import type { Command, Message, Verb } from "./commands.ts";
import { obey, pinGuidance } from "./obey.ts";
import { subjectOf } from "./orders.ts";

/** After these, the rest of a comment is the command's own text, and no guidance. */
const TAKES_THE_REST: Verb[] = ["pause", "stop", "remember", "forget"];

/** A writer's comment, review or inline comment, as it reads now. */
export interface Remark {
  /** Such as `issue-12`, `review-3` or `inline-7`. */
  source: string;
  thread: number;
  author: string;
  body: string;
  /** What `readMessage` makes of the body. */
  message: Message;
  /** When it was last written. */
  at: string;
  url: string;
  place?: Guidance["place"];
}

export interface Heard {
  records: LedgerRecord[];
  memory: MemoryCommand[];
}

type Setting = Omit<CommandFacts, "by" | "writtenAt">;
type Outcome = Obeyed | InputError;

export interface MemoryCommand {
  verb: "remember" | "forget";
  /** What to remember, or the id to forget. */
  text: string;
  by: string;
  /** The same each time that one command is applied. */
  key: string;
  url?: string | null | undefined;
}

export const isNews = ({ steering }: TaskState, { source, body }: Pick<Remark, "source" | "body">): boolean =>
  steering.heard[source]?.text !== hashOf(body);

/** Turns what writers wrote, oldest first, into guidance and commands. Hearing the same words again changes nothing. */
export function hear(before: TaskState, remarks: Remark[], deleted: string[], setting: Setting): Heard {
  const { at, hindrance } = setting;
  const hearing = new Hearing(before, setting);
  if (deleted.length > 0) hearing.add({ type: "guided", at, guidance: [], withdrawn: deleted, cursors: {} });
  for (const remark of remarks.filter((it) => isNews(before, it))) hearing.take(remark);

  const { task, records, memory } = hearing;
  const news = task.steering.guidance.find(({ id }) => !before.steering.guidance.some((known) => known.id === id));
  if (news && task.status === "blocked" && task.stop?.wakes && !hindrance)
    records.push(resuming(task, news.author, at));
  return { records, memory };
}

/** Applies remarks and their commands in order, each to the task as the earlier ones have left it. */
class Hearing implements Heard {
  readonly records: LedgerRecord[] = [];
  readonly memory: MemoryCommand[] = [];

  constructor(
    public task: TaskState,
    private readonly setting: Setting,
  ) {}

  add(...records: LedgerRecord[]): void {
    this.records.push(...records);
    this.task = foldAll(this.task, records);
  }

  take(remark: Remark): void {
    const { source, body, message } = remark;
    const { commands, text } = sorted(message);
    const ran = this.task.steering.heard[source]?.commands ?? [];
    const fresh = freshCommands(commands, ran);
    const heard = { [source]: { text: hashOf(body), commands: [...ran, ...fresh.keys()] } };
    // An edit that cannot be read leaves the comment's earlier guidance as it is.
    const withdrawn = text === "" && !message.problem ? [source] : [];
    const pins = text !== "" && commands.some(({ verb, typo }) => verb === "pin" && !typo);
    // A comment that says "pin" stays pinned through its edits, so this is not left to the command, which runs once.
    const pinning = pins ? attempt(() => pinGuidance(this.task, guidanceOf(remark, text), this.setting.at)) : null;
    const pinned = pinning instanceof InputError ? null : pinning;
    const guidance = pinned ? [] : this.#guidance(remark, text, ran, pins);
    this.add(
      { type: "guided", at: this.setting.at, guidance, withdrawn, heard, cursors: {} },
      ...(pinned?.records ?? []),
    );

    if (message.problem) {
      const refusal = new InputError(`Nothing in this comment was read. ${message.problem} Then save it again.`);
      this.#answer(remark, hashOf(body).slice(0, 10), oneLine(body.slice(0, 200), 40), refusal);
    }
    if (remark.at >= (this.task.steering.since ?? "")) this.#run(remark, fresh, ran, pinning);
  }

  #guidance(remark: Remark, text: string, ran: string[], pins: boolean): Guidance[] {
    const saidPin = ran.includes("pin");
    // A pin that came from a later comment outlasts an edit of this one.
    const pinnedLater =
      !saidPin && this.task.steering.guidance.some(({ source, pinned }) => source === remark.source && pinned);
    const guidance = guidanceOf(remark, text, pinnedLater);
    const unchanged = this.task.steering.latest?.id === guidance.id && !pins && !saidPin;
    return text === "" || unchanged ? [] : [guidance];
  }

  #run(remark: Remark, fresh: Map<string, Command>, ran: string[], pinning: Outcome | null): void {
    const { author: by, at: writtenAt, url } = remark;
    for (const [index, [name, command]] of [...fresh].slice(0, LIMITS.commentCommands + 1).entries()) {
      const { verb, argument, written } = command;
      const outcome = attempt((): Outcome => {
        checkFresh(this.task, command, index, ran);
        if (verb !== "pin" || !pinning) return obey(this.task, command, { ...this.setting, by, writtenAt });
        return pinning instanceof InputError ? pinning : { ...pinning, records: [] };
      });
      const key = this.#answer(remark, name, written, outcome);
      if (!(outcome instanceof InputError) && (verb === "remember" || verb === "forget"))
        this.memory.push({ verb, text: argument, by, key, url });
    }
  }

  /** Returns the key, which is the same each time that this command of this comment is applied. */
  #answer({ source, thread, author: by }: Remark, name: string, command: string, outcome: Outcome): string {
    const ok = !(outcome instanceof InputError);
    const [key, reply] = [`${source}-${name}`, ok ? wholeReply(outcome) : outcome.message];
    const comment = { source, thread };
    this.add(
      { type: "commanded", at: this.setting.at, key, comment, by, command, ok, reply },
      ...(ok ? outcome.records : []),
    );
    return key;
  }
}

/** Gives each part of a comment's text to the command that it belongs to, or leaves it as guidance. */
function sorted({ commands, text }: Message): Message {
  const owner =
    commands.length === 1 ? commands.find(({ verb, typo }) => !typo && TAKES_THE_REST.includes(verb)) : undefined;
  if (owner) {
    const argument = owner.verb === "remember" ? `${owner.argument}\n${text}`.trim() : owner.argument || text;
    return { commands: [{ ...owner, argument }], text: "" };
  }
  const pinned = commands.flatMap(({ verb, typo, argument }) => (verb === "pin" && !typo ? argument : []));
  return { commands, text: [...pinned, text].filter(Boolean).join("\n") };
}

function guidanceOf({ source, author, at, place }: Remark, text: string, pinned = false): Guidance {
  return { id: `${source}-${hashOf(text).slice(0, 8)}`, source, author, text, at, place, ...(pinned && { pinned }) };
}

/** The commands that have not run yet, by key. A comment is heard again after each edit, and none may run twice. */
const freshCommands = (commands: Command[], ran: string[]): Map<string, Command> =>
  new Map(commands.map((command) => [keyOf(command), command] as const).filter(([key]) => !ran.includes(key)));

/** An edit that only rewords a person's reason is not a second command. */
function keyOf({ verb, argument, typo, written }: Command): string {
  if (typo) return hashOf(written).slice(0, 10);
  if (verb === "budget" || verb === "remember" || verb === "forget")
    return `${verb}-${hashOf(argument.toLowerCase()).slice(0, 10)}`;
  return verb + (["approve", "revert", "revisit", "unpin"].includes(verb) ? subjectOf(argument) : "");
}

/** Throws an InputError if a comment's fresh command, at `index` among them, may not run. */
function checkFresh(task: TaskState, { verb, argument, typo }: Command, index: number, ran: string[]): void {
  if (index >= LIMITS.commentCommands)
    throw new InputError(
      `A comment may hold ${LIMITS.commentCommands} commands. This one, and those after it, did not run.`,
    );
  if (typo)
    throw new InputError(
      `That is no command, so nothing was done. Did you mean ${spell(task, verb)}? ${spell(task, "help")} lists them all.`,
    );
  if (verb === "budget" && /\+|\bmore\b/i.test(argument) && ran.some((key) => key.startsWith("budget")))
    throw new InputError(
      "This comment's budget command has run once, and would add twice. Write a total, or a new comment.",
    );
}
