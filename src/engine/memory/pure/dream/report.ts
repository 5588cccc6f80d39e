import { paragraphs } from "../../../base/text/blocks.ts";
import { inline, plural } from "../../../base/text/text.ts";
import type { Draft } from "../entries/draft.ts";
import type { Finding } from "./audit.ts";

export const REPORT_FILE = "DREAM.md";
export const ALL_CLEAR = "Nothing needs a person.";
export const HOW_TO_UNDO =
  "Undo a change with `loopwright memory rollback NUMBER`, and add `--remote origin` if this memory is on GitHub.";
/** A night begins at this time of the UTC day. The dream's workflow is scheduled just after it. */
const NIGHT_BEGINS_MS = 3 * 3_600_000;
const MOST_LINES = 40;

/** The night that a time belongs to, named by its day. */
export const nightOf = (at: string): string => new Date(Date.parse(at) - NIGHT_BEGINS_MS).toISOString().slice(0, 10);

/** What a check found. `checked` says what it looked at, so that silence is never taken for health. */
export interface Inspection {
  checked: string;
  problems: string[];
}

export interface Night {
  /** The audit log's lines for every dream of this night, as Markdown. */
  changes: string[];
  /** Refused operations are listed apart, since they need no person. */
  agent: Inspection & { refusals: string[] };
  entries: string[];
  tasks: { open: number; findings: Finding[]; unreadable: string[] };
  skills: Inspection;
  drift: Inspection;
  next: string;
}

function bullets(lines: string[]): string {
  const rest = lines.length > MOST_LINES ? [`And ${lines.length - MOST_LINES} more.`] : [];
  return [...lines.slice(0, MOST_LINES), ...rest].map((line) => `- ${line}`).join("\n");
}

const text = (line: string): string => inline(line, 900);
const inspected = ({ checked, problems }: Inspection): string[] => [text(checked), bullets(problems.map(text))];

/** For a night on which the memory could not be read or written. */
export const renderFailure = (at: string, problem: string): string =>
  `# The dream of ${nightOf(at)}\n\nThe dream could not run, and changed nothing.\n\n${text(problem)}\n`;

/** How many things a person should look at. */
export const problemsOf = ({ agent, entries, tasks, skills, drift }: Night): number =>
  [entries, tasks.findings, tasks.unreadable, agent.problems, skills.problems, drift.problems].flat().length;

export const summaryOf = (problems: number): string =>
  problems === 0 ? ALL_CLEAR : `${plural(problems, "thing")} for a person to look at.`;

export function renderReport(draft: Draft, night: Night): string {
  const { changes, agent, entries, tasks, skills, drift, next } = night;
  const sizes = `ACTIVE.md has ${draft.in("active").length}, LEARNINGS.md ${draft.in("learnings").length} and the inbox ${draft.in("inbox").length}.`;
  return paragraphs(
    `# The dream of ${nightOf(draft.at)}`,
    summaryOf(problemsOf(night)),
    "## Memory",
    `Of the entries, ${sizes}${changes.length === 0 ? " Nothing changed." : ` ${HOW_TO_UNDO}`}`,
    bullets(changes),
    ...(entries.length > 0 ? ["In people's own entries:", bullets(entries.map(text))] : []),
    "## Agent and review",
    ...inspected({ ...agent, problems: [...agent.problems, ...agent.refusals] }),
    "## Tasks",
    `Looked at ${plural(tasks.open, "open task")}.`,
    bullets(
      tasks.findings
        .map(({ task, kind, detail }) => `Task ${task}, **${kind}**. ${text(detail)}`)
        .concat(tasks.unreadable.map(text)),
    ),
    "## Skills",
    ...inspected(skills),
    "## Drift",
    ...inspected(drift),
    "## Next round",
    text(next),
  );
}
