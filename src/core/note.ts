import { oneLine } from "./text/inert.ts";

const MAX_FOLLOW_UPS = 3;

export interface Note {
  idea: string;
  /** Why the agent expects the idea to help, if it said. */
  hypothesis: string | null;
  /** Ideas for later rounds. */
  followUps: string[];
}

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

/** Without the Markdown that agents like to dress their words in. */
function plainLines(text: string): string[] {
  return text.split("\n").map((line) =>
    line
      .replace(/^[#>*\s-]+|\*\*/g, "")
      .replace(/^`([^`]+)`$/, "$1")
      .trim(),
  );
}

/** Reads an agent's final words. */
export function readNote(text: string): Note {
  const lines = plainLines(text);
  const labelled = (label: string) =>
    lines.flatMap((line) => new RegExp(`^${label}\\s*:\\s*(.+)`, "i").exec(line)?.[1] ?? []);
  const [hypothesis] = labelled("hypothesis");
  const first = lines.find(Boolean)?.replace(/^hypothesis\s*:\s*/i, "");
  return {
    idea: oneLine(labelled("idea")[0] ?? first ?? "", 200),
    hypothesis: hypothesis ? oneLine(hypothesis, 500) : null,
    followUps: labelled("next")
      .slice(0, MAX_FOLLOW_UPS)
      .map((idea) => oneLine(idea, 300)),
  };
}
