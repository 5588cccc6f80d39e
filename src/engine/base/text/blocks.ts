import { byteLength } from "./cut.ts";

// Blocks of Markdown. What goes into them must be inert already.

export const paragraphs = (...parts: (string | false | null | undefined)[]): string =>
  `${parts.filter(Boolean).join("\n\n")}\n`;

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

export const section = (title: string, ...parts: (string | false | null | undefined)[]): string =>
  parts.some(Boolean) ? paragraphs(`### ${title}`, ...parts).trimEnd() : "";
