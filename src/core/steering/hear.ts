import { InputError } from "../errors.ts";
import { foldAll } from "../fold.ts";
import type { LedgerRecord } from "../records.ts";
import type { TaskState } from "../state.ts";
import { hashOf } from "../text/hash.ts";
import { subjectOf } from "./approve.ts";
import { type Command, type Message, readMessage, type Verb } from "./commands.ts";
import { checkRoomToPin, obey, pinReply } from "./obey.ts";
import { type Obeyed, type Occasion, resuming, spell } from "./occasion.ts";
import type { Guidance } from "./schema.ts";

const MAX_COMMANDS = 10;
/** After these, the rest of a comment is the command's own text, and no guidance. */
const TAKES_THE_REST: Verb[] = ["pause", "stop", "remember", "forget"];

/** A writer's comment, review or inline comment, as it reads now. */
export interface Remark {
  /** Such as `issue-12`, `review-3` or `inline-7`. */
  source: string;
  thread: number;
  author: string;
  body: string;
  /** When it was last written. */
  at: string;
  url: string;
  place?: Guidance["place"];
}

export interface MemoryCommand {
  verb: "remember" | "forget";
  text: string;
  by: string;
  key: string;
  url: string;
}

export interface Heard {
  records: LedgerRecord[];
  memory: MemoryCommand[];
}

type Setting = Omit<Occasion, "by" | "writtenAt">;

export const isNews = ({ steering }: TaskState, { source, body }: Pick<Remark, "source" | "body">): boolean =>
  steering.heard[source]?.text !== hashOf(body);

/** Turns what writers wrote, oldest first, into guidance and commands. Hearing the same words again changes nothing. */
export function hear(before: TaskState, remarks: Remark[], deleted: string[], setting: Setting): Heard {
  const { at } = setting;
  const heard: Heard = { records: [], memory: [] };
  let task = before;
  const add = (...records: LedgerRecord[]) => {
    heard.records.push(...records);
    task = foldAll(task, records);
  };
  if (deleted.length > 0) add({ type: "guided", at, guidance: [], withdrawn: deleted, cursors: {} });

  for (const remark of remarks.filter((it) => isNews(before, it))) {
    const { source, thread, author: by, url } = remark;
    const { commands, text } = sorted(readMessage(remark.body));
    const ran = task.steering.heard[source]?.commands ?? [];
    const fresh = new Map(
      commands.map((command) => [keyOf(command), command] as const).filter(([key]) => !ran.includes(key)),
    );
    const pinning = commands.some(({ verb, typo }) => verb === "pin" && !typo) && text !== "";
    const noRoom = pinning ? attempt(() => checkRoomToPin(task, source)) : undefined;
    // A pin that came from a later comment outlasts an edit of this one.
    const pinnedLater = !ran.includes("pin") && task.guidance.some((it) => it.source === source && it.pinned);
    const guidance = guidanceOf(remark, text, (pinning && !noRoom) || pinnedLater);
    const unchanged = task.steering.latest?.id === guidance.id && !pinning && !ran.includes("pin");
    add({
      type: "guided",
      at,
      guidance: text === "" || unchanged ? [] : [guidance],
      withdrawn: text === "" ? [source] : [],
      heard: { [source]: { text: hashOf(remark.body), commands: [...ran, ...fresh.keys()] } },
      cursors: {},
    });

    const stale = remark.at < (task.steering.since ?? "");
    for (const [index, [hash, command]] of [...(stale ? [] : fresh)].entries()) {
      if (index > MAX_COMMANDS) break;
      const outcome = attempt((): Obeyed => {
        if (index === MAX_COMMANDS)
          throw new InputError(
            `A comment may hold ${MAX_COMMANDS} commands. This one, and those after it, did not run.`,
          );
        if (command.typo)
          throw new InputError(
            `That is no command, so nothing was done. Did you mean ${spell(task, command.verb)}? ${spell(task, "help")} lists them all.`,
          );
        if (
          command.verb === "budget" &&
          /\+|\bmore\b/i.test(command.argument) &&
          ran.some((key) => key.startsWith("budget"))
        )
          throw new InputError(
            "This comment's budget command has run once, and would add twice. Write a total, or a new comment.",
          );
        if (noRoom && command.verb === "pin") throw noRoom;
        if (pinning && command.verb === "pin") return { records: [], reply: pinReply(task, text) };
        return obey(task, command, { ...setting, by, writtenAt: remark.at });
      });
      const ok = !(outcome instanceof InputError);
      const { records, reply } = ok ? outcome : { records: [], reply: outcome.message };
      const key = `${source}-${hash}`;
      add(
        { type: "commanded", at, key, comment: { source, thread }, by, command: command.written, ok, reply },
        ...records,
      );
      const { verb, argument } = command;
      if (ok && (verb === "remember" || verb === "forget")) heard.memory.push({ verb, text: argument, by, key, url });
    }
  }

  const news = task.guidance.find(({ id }) => !before.guidance.some((known) => known.id === id));
  if (news && task.status === "blocked" && task.stop?.wakes && !setting.hindrance) add(resuming(task, news.author, at));
  return heard;
}

/** An edit that only rewords a person's reason is not a second command. */
function keyOf({ verb, argument, typo, written }: Command): string {
  if (typo) return hashOf(written).slice(0, 10);
  if (verb === "budget" || verb === "remember" || verb === "forget")
    return `${verb}-${hashOf(argument.toLowerCase()).slice(0, 10)}`;
  return verb + (["approve", "revert", "revisit", "unpin"].includes(verb) ? subjectOf(argument) : "");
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

function guidanceOf({ source, author, at, place }: Remark, text: string, pinned: boolean): Guidance {
  return { id: `${source}-${hashOf(text).slice(0, 8)}`, source, author, text, at, place, ...(pinned && { pinned }) };
}

function attempt<Result>(work: () => Result): Result | InputError {
  try {
    return work();
  } catch (error) {
    if (error instanceof InputError) return error;
    throw error;
  }
}
