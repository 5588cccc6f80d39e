import { folded, present, section, table } from "../../base/text/blocks.ts";
import { byteLength, inline, listSome, plural } from "../../base/text/text.ts";
import { formatCredit } from "../../search/credit.ts";
import { formatLevel, type TaskState } from "../../state/state.ts";
import type { Change, Changes } from "./changes.ts";
import { ablationNotes, sourcesLine } from "./credit.ts";
import { failuresOf } from "./progress.ts";

const OPEN_ROWS = { kept: 10, failed: 5 };
const ROUNDS_A_CHANGE = 4;

/** A round's number, as a link where there is somewhere to go. */
export type RoundLink = (round: number) => string;

/** The first rows in view, and the rest behind a click, so that a long task is no longer a page than a short one. */
function foldingTable(header: string[], rows: string[][], open: number, maxBytes: number): string[] {
  const cut = rows.length > open + 2 ? open : rows.length;
  const first = table(header, rows.slice(0, cut), maxBytes / 2);
  return [first, folded(`${rows.length - cut} more`, table(header, rows.slice(cut), maxBytes - byteLength(first)))];
}

export function keptSection(
  task: TaskState,
  { all, held, untold }: Changes,
  link: RoundLink,
  maxBytes: number,
): string {
  const { metric } = task.settings.evaluation;
  const scored = held.some(({ credit }) => credit);
  const isMixed = new Set(held.flatMap(({ credit }) => credit?.source ?? [])).size > 1;
  const marks = { ablation: "", "earlier-ablation": ", on an earlier result", search: isMixed ? ", estimated" : "" };
  // Two columns, so that on a phone the words have most of the width.
  const rows = held.map((change) => {
    const [{ metric: value, passed }] = change.rounds;
    const score = metric ? (value === null ? "" : formatLevel(task, value)) : String(passed ?? "");
    const rounds = listSome(
      change.rounds.map(({ number }) => link(number)),
      ROUNDS_A_CHANGE,
    );
    const lead = present(
      `Round ${rounds}`,
      change.rounds.length > 1 && "measured and kept together",
      scored && metric && score && `${inline(metric)} ${score}`,
    );
    const { credit } = change;
    const gain = credit ? `${formatCredit(credit)}${marks[credit.source]}` : "";
    return [`<b>${lead.join(", ")}</b><br>${storyOf(change)}`, scored ? gain : score];
  });
  const header = ["Change and hypothesis", scored ? "Gain" : metric ? inline(metric) : "Checks passed"];
  const undone = (fate: string, why: string) => {
    const rounds = all.filter((change) => change.fate === fate).flatMap((change) => change.rounds);
    return (
      rounds.length > 0 &&
      `${why}: round ${listSome(
        rounds.map(({ number }) => link(number)),
        10,
      )}.`
    );
  };
  const notes = [
    sourcesLine(held.flatMap(({ credit }) => credit ?? [])),
    ...ablationNotes(task),
    untold > 0 && `\`loopwright export --task ${task.id}\` also lists the ${plural(untold, "earlier kept round")}.`,
    undone("overwritten", "Overwritten or cancelled out, and so not in the result"),
    scored &&
      all.some(({ fate }) => fate === "overwritten") &&
      "A change that replaced an earlier one has its gain over the code without either.",
    undone("pruned", "Pruned, and so not in the result"),
    undone("reverted", "Reverted by a person, and so not in the result"),
  ];
  return section(
    "Kept changes",
    ...foldingTable(header, rows, OPEN_ROWS.kept, maxBytes),
    notes.filter(Boolean).join(" "),
  );
}

const storyOf = ({ rounds }: Change): string =>
  rounds
    .slice(0, ROUNDS_A_CHANGE)
    .map(({ idea, hypothesis }) => `${inline(idea, 160)}${hypothesis ? `<br><i>${inline(hypothesis)}</i>` : ""}`)
    .join("<br>");

export function failedSection(task: TaskState, link: RoundLink): string {
  const { metric } = task.settings.evaluation;
  const counts = failuresOf(task);
  const latest = task.progress.recent.filter(({ verdict, requeued }) => verdict !== "kept" && !requeued).toReversed();
  const rows = latest.map((row) => [
    // The reason is left out where the score was simply not better.
    `<b>Round ${link(row.number)}, ${row.verdict}</b><br>${inline(row.idea, 160)}` +
      (metric && row.valid && row.byScore ? "" : `<br><i>${inline(row.reason, 200)}</i>`),
    ...(metric ? [row.metric === null ? "" : formatLevel(task, row.metric)] : []),
  ]);
  return section(
    "What failed",
    counts.length > 0 &&
      `Of ${plural(task.progress.rounds, "round")}: ${counts.join(", ")}.${rows.length > 1 ? " These are the latest." : ""}`,
    ...foldingTable(["Idea", ...(metric ? [inline(metric)] : [])], rows, OPEN_ROWS.failed, 10_000),
    task.progress.requeued > 0 &&
      `Not failures: ${plural(task.progress.requeued, "round")} met a conflict with a newer keep, and went back into the queue.`,
  );
}
