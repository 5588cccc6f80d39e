import { oneLine } from "./text/inert.ts";

const MAX_FOLLOW_UPS = 3;

export interface Note {
  idea: string;
  /** Why the agent expects the idea to help, if it said. */
  hypothesis: string | null;
  /** Ideas for later rounds. */
  followUps: string[];
}

/** Reads an agent's final words, without the Markdown that agents like to dress them in. */
export function readNote(text: string): Note {
  const lines = text.split("\n").map((line) =>
    line
      .replace(/^[#>*\s-]+|\*\*/g, "")
      .replace(/^`([^`]+)`$/, "$1")
      .trim(),
  );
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
