import type { Budget } from "./config/schema.ts";
import { InputError } from "./errors.ts";
import { byteLength, head } from "./text/cut.ts";
import { oneLine, visible } from "./text/inert.ts";

const MAX_INTENT_BYTES = 300_000;
const MAX_GUIDANCE_BYTES = 66_000;

export interface Intent {
  title: string;
  /** The content of INTENT.md. */
  text: string;
  evaluation?: string | undefined;
  budget: Partial<Pick<Budget, "rounds" | "hours">>;
}

/** What a reader of the rendered text saw. An HTML comment outside code would reach the agent unseen by the writer. */
function asRendered(markdown: string): string {
  return visible(markdown)
    .replace(/^ {0,3}(`{3,}|~{3,})[^`\n]*\n[\s\S]*?^ {0,3}\1|`[^`\n]+`|<!--[\s\S]*?(?:-->|(?![\s\S]))/gm, (part) =>
      part.startsWith("<!--") ? "" : part,
    )
    .trim();
}

export const guidanceText = (markdown: string): string => head(asRendered(markdown), MAX_GUIDANCE_BYTES);

/** The value of a `name: value` line, or of a form's `### Name` field. */
function field(body: string, name: string): string | undefined {
  const line = new RegExp(String.raw`^[-* \t]*${name}\**[ \t]*:\**[ \t]*\x60?([\w.,/-]+)\x60?[ \t]*$`, "im");
  const form = new RegExp(String.raw`^###[ \t]+${name}[ \t]*\n+([\w.,/-]+)[ \t]*$`, "im");
  const value = (form.exec(body) ?? line.exec(body))?.[1];
  return value === "None" ? undefined : value;
}

function amount(body: string, name: "rounds" | "hours"): number | undefined {
  const text = field(body, name);
  if (text === undefined) return undefined;
  const value = Number(/^\d{1,3}(,\d{3})+$/.test(text) ? text.replaceAll(",", "") : text);
  if (value > 0 && Number.isFinite(value) && (name === "hours" || Number.isInteger(value))) return value;
  throw new InputError(
    `The goal sets ${name} to "${text}". Write a ${name === "rounds" ? "whole " : ""}number above 0, such as "${name}: 8".`,
  );
}

export function intentOfIssue(title: string, rawBody: string | null): Intent {
  const heading = oneLine(title, 256);
  const body = asRendered(rawBody ?? "");
  const [rounds, hours] = [amount(body, "rounds"), amount(body, "hours")];
  return {
    title: heading,
    text: `${`# ${heading}\n\n${body}`.trim()}\n`,
    evaluation: field(body, "evaluation"),
    budget: { ...(rounds && { rounds }), ...(hours && { hours }) },
  };
}

/** A goal from the command line or a file. Its first line is the title. */
export function intentOfText(source: string): Intent {
  if (byteLength(source) > MAX_INTENT_BYTES) {
    throw new InputError(
      `The goal is over ${MAX_INTENT_BYTES / 1000} KB. Shorten it, and point to files in the repository.`,
    );
  }
  const text = asRendered(source);
  if (text === "")
    throw new InputError('The goal is empty. Say what to improve, such as --goal "Lower the validation loss".');
  const title = oneLine(text.split("\n", 1)[0]?.replace(/^#+\s*/, "") ?? "", 120);
  return { ...intentOfIssue(title, text), text: `${text}\n` };
}

/** Anyone may write an issue, so its text can lower the budget and never raise it. */
export function lowerBudget(budget: Budget, { budget: asked }: Intent): Budget {
  return {
    ...budget,
    rounds: Math.min(budget.rounds, asked.rounds ?? budget.rounds),
    hours: Math.min(budget.hours, asked.hours ?? budget.hours),
  };
}
