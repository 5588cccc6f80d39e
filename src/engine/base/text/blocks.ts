import { byteLength } from "./text.ts";

// Blocks of Markdown. What goes into them must be inert already.

/** A text, or what `condition && text` gives when the condition fails. */
type Part = string | false | 0 | null | undefined;

export const present = (...parts: Part[]): string[] => parts.flatMap((part) => part || []);
export const sentences = (...parts: Part[]): string => present(...parts).join(" ");
export const paragraphs = (...parts: Part[]): string => `${present(...parts).join("\n\n")}\n`;

/** As many whole lines as fit, and a count of the rest. A cut through a line could undo its escapes. */
function linesWithin(lines: string[], maxBytes: number): string {
  let left = maxBytes;
  const shown = lines.filter((line) => {
    left -= byteLength(line) + 1;
    return left >= 0;
  });
  return shown.join("\n") + (shown.length < lines.length ? `\n\nAnd ${lines.length - shown.length} more.` : "");
}

export function table(header: string[], rows: string[][], maxBytes = Number.POSITIVE_INFINITY): string {
  if (rows.length === 0) return "";
  const line = (cells: string[]) => `| ${cells.join(" | ")} |`;
  return `${line(header)}\n${line(header.map(() => "---"))}\n${linesWithin(rows.map(line), maxBytes)}`;
}

export const bullets = (items: string[], maxBytes = Number.POSITIVE_INFINITY): string =>
  linesWithin(
    items.map((item) => `- ${item}`),
    maxBytes,
  );

/** Closed until the reader opens it. */
export const folded = (summary: string, body: string): string =>
  body && `<details><summary>${summary}</summary>\n\n${body.trimEnd()}\n\n</details>`;

export const section = (title: string, ...parts: Part[]): string =>
  parts.some(Boolean) ? paragraphs(`### ${title}`, ...parts).trimEnd() : "";
