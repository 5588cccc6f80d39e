import { oneLine } from "../../../base/text/text.ts";
import type { Entry } from "../entries/draft.ts";
import { type Block, LABELLED, linesOf, MARKER, MAX_FIELD_BYTES, withoutComments } from "./page.ts";

const FENCE = /^(`{3,}(?=[^`]*$)|~{3,})/;

/** Turns each line of fenced code into a code span, so that it is not read as a label or a heading. */
function withCodeAsSpans(lines: string[]): string[] {
  let fence: string | undefined;
  return lines.map((line) => {
    const mark = FENCE.exec(line.replace(MARKER, ""))?.[0];
    if (mark && (!fence || mark.startsWith(fence))) {
      fence = fence ? undefined : mark;
      return "";
    }
    return fence && line.trim() ? `\`${line.trim()}\`` : line;
  });
}

type Fields = Pick<Entry, "kind" | "text" | "fits" | "why" | "avoid"> & { holds: string };

/** The fields of a block that a person wrote or edited. If we generated it, its lines of evidence are left out. */
export function fieldsOf({ text, heading }: Pick<Block, "text" | "heading">, wasOurs: boolean): Fields {
  const parts = {
    text: [] as string[],
    fits: [] as string[],
    why: [] as string[],
    avoid: [] as string[],
    holds: [] as string[],
  };
  let kind: Entry["kind"] = /dead[ -]end/i.test(heading)
    ? "dead-end"
    : /\broutes?\b|(^|: )try$/i.test(heading)
      ? "route"
      : "note";
  let into = parts.text;
  const shown = withoutComments(wasOurs ? text.replace(/`m-[0-9a-f]{8}`|\\(?=\p{P}|\p{S})/gu, "") : text);
  for (const [at, raw] of withCodeAsSpans(linesOf(shown)).entries()) {
    const line = raw.replace(MARKER, "").replace(/^[=-]{3,}\s*$/, "");
    const [, name = "", value = line] = LABELLED.exec(line) ?? [];
    const label = name.toLowerCase();
    if (/^(try|route|dead|note)/.test(label)) {
      kind = label === "note" ? "note" : label.startsWith("dead") ? "dead-end" : "route";
      if (parts.text.some(Boolean)) parts.text.push("-");
      into = parts.text;
    } else if (at === 0 || (!label && line !== raw.trimStart())) into = parts.text;
    else if (/^(fits|when)/.test(label)) into = parts.fits;
    else if (label.startsWith("why")) into = parts.why;
    else if (/^(avoid|fall)/.test(label)) into = parts.avoid;
    else if (/^(holds|until|expires)/.test(label)) into = parts.holds;
    else if (label) into = wasOurs ? [] : parts.why;
    // A label that names no field of ours is part of what the person said.
    const keepsLabel =
      into === parts.holds ||
      /^(evidence|last|validated|source)/.test(label) ||
      (at === 0 && !/^(try|route|dead|note)/.test(label));
    into.push(keepsLabel ? line : value);
  }
  const joined = (lines: string[]) => oneLine(lines.join(" "), MAX_FIELD_BYTES);
  return {
    kind,
    text: joined(parts.text),
    fits: joined(parts.fits) || oneLine(heading, MAX_FIELD_BYTES),
    why: joined(parts.why),
    avoid: joined(parts.avoid),
    holds: joined(parts.holds),
  };
}
