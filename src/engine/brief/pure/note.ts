import { oneLine } from "../../base/text/text.ts";

const MAX_FOLLOW_UPS = 3;

export interface Note {
  idea: string;
  /** Why the agent expects the idea to help, if it said. */
  hypothesis: string | null;
  /** Ideas for later rounds. */
  followUps: string[];
}

/** Markdown's mark for bold text. It does not match the power operator, as in `2**19` and `n ** 2`. */
const BOLD = /(?<![\w)\s])\*\*|\*\*(?![\w(\s])|(?<=[\w)])\*\*(?=\s)|(?<=\s)\*\*(?=[\w(])/g;

/** What the agent says it did about each of `count` pieces of guidance, which its brief numbered G1, G2 and so on. */
export function responsesIn(text: string, count: number): (string | null)[] {
  const answers = plainLines(text).flatMap((line) => {
    const [, names, answer] = /^((?:G\d+[\s,&–-]*(?:and )?)+|Guidance)\s*:\s*(.+)/i.exec(line.slice(0, 600)) ?? [];
    return names && answer ? [{ names, answer: oneLine(answer, 300) }] : [];
  });
  const covers = (names: string, number: number) =>
    [...names.matchAll(/(\d+)(?:\s*[–-]\s*G(\d+))?/gi)].some(
      ([, from, to = from]) => Number(from) <= number && number <= Number(to),
    );
  const general = answers.find(({ names }) => !/\d/.test(names));
  return Array.from(
    { length: count },
    (_, index) => (answers.find(({ names }) => covers(names, index + 1)) ?? general)?.answer ?? null,
  );
}

/** The lines of a note, without the Markdown that agents often add. */
function plainLines(text: string): string[] {
  return text.split(/[\r\n]/).map((line) =>
    line
      .replace(/^[#>*•\s-]*(?:\d{1,2}[.)] +)?\**/, "")
      .replace(BOLD, "")
      .trim()
      .replace(/^`([^`]+)`$/, "$1")
      .trim(),
  );
}

/** What follows each `label:` that opens a line of a note. */
export function labelledIn(text: string, label: string): string[] {
  const pattern = new RegExp(String.raw`^\x60?${label}\*?\s*:\*?\s*(.+)`, "i");
  return plainLines(text).flatMap((line) => pattern.exec(line)?.[1] ?? []);
}

/** Lines that speak to the harness, and the rest of a `Sweep:` that is spread over several. */
const NO_IDEA =
  /^`?((invalid|builds on)\s*:\s*(rounds?\s*)?#?\d|queued idea\s*:\s*(not )?tried|sweep\s*:\s*(`?\{|$)|``|[{}]|"[^"]+"\s*:)/i;

/** Reads an agent's final words. */
export function readNote(text: string): Note {
  const [hypothesis] = labelledIn(text, "hypothesis");
  const first = plainLines(text)
    .find((line) => line !== "" && !NO_IDEA.test(line))
    ?.replace(/^hypothesis\s*:\s*/i, "");
  return {
    idea: oneLine(labelledIn(text, "idea")[0] ?? first ?? "", 200),
    hypothesis: hypothesis ? oneLine(hypothesis, 500) : null,
    followUps: labelledIn(text, "next")
      .slice(0, MAX_FOLLOW_UPS)
      .map((idea) => oneLine(idea, 300)),
  };
}

/** "10", "round 10" or "rounds 10, 11 and 12", and then the reason. "3 of the runs" names no round. */
const WITHDRAWAL =
  /^(?:rounds?\s*)?((?:(?:#?\d{1,9}, ){0,20}#?\d{1,9},? and )?#?\d{1,9})(?![\w%]|\.\d| (?:out )?of\b)(?:['’]s)?[\s:,.–—-]*(.*)/i;

/** The keeps that a note's `Invalid:` lines withdraw, each with the reason. */
export function withdrawalsIn(text: string): { round: number; reason: string }[] {
  return labelledIn(text, "invalid").flatMap((line) => {
    const [, rounds = "", said = ""] = WITHDRAWAL.exec(line.replaceAll("`", "")) ?? [];
    const reason = oneLine(said, 400) || "no reason given";
    return (rounds.match(/\d+/g) ?? []).map((round) => ({ round: Number(round), reason }));
  });
}
