import { InputError, reading } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { asRendered } from "../../base/text/rendered.ts";
import { checkSize, head, oneLine } from "../../base/text/text.ts";
import { requireAmount, UNITS, type Unit } from "../amount.ts";
import { type Direction, directionOf } from "../fields.ts";
import { limitsOf } from "../limits.ts";
import type { Budget } from "../schema.ts";
import type { Settings } from "../settings.ts";
import { type Field, fieldsIn } from "./issue-fields.ts";
import { canMean, wordsOf } from "./metric-name.ts";

const EMPTY_FORM_FIELD = /^### .*\n+_No response_[ \t]*(\n+|$)/gm;
const FRONT_MATTER = /^(---|\+\+\+)[ \t]*\n(.*?\n)??(?:\1|\.\.\.)[ \t]*(?:\n|$)/s;
/** A longer value is taken for a sentence to the agent, and not for a metric's name. */
const MAX_NAME_WORDS = 3;

export interface Intent {
  title: string;
  /** The content of INTENT.md. */
  text: string;
  /** A name from the configuration, or "new" for an evaluator that an agent drafts. */
  evaluation?: string | undefined;
  metric?: string | undefined;
  direction?: Direction | undefined;
  budget: Partial<Record<Unit, number>>;
}

type Setting = [name: "evaluation" | "metric" | "direction" | Unit, value: string | number];

/** Guidance from the command line. */
export function typedGuidance(text: string): string {
  checkSize("The message", text, LIMITS.commentBytes, "Shorten it, and point to files in the repository.");
  return reading("The message", () => asRendered(text, { typed: true }));
}

function settingsOf({ name, value: written }: Field): Setting[] {
  const [, value = "", remark = ""] = /^(.*?)\s*(?:\((.*)\))?$/s.exec(head(written, 200)) ?? [];
  const isName = value.split(/\s+/).length <= MAX_NAME_WORDS;
  switch (name) {
    case "evaluation":
      return /^\S+$/.test(value) ? [[name, /^new$/i.test(value) ? "new" : value]] : [];
    case "metric": {
      const [metric = "", after = remark] = value.split(/,\s+|\s+[-–—]\s+/);
      const direction = directionOf(after);
      if (!isName && !direction) return [];
      return direction
        ? [
            [name, metric],
            ["direction", direction],
          ]
        : [[name, value]];
    }
    case "direction": {
      const direction = directionOf(value) ?? directionOf(/^m(in|ax)imi[sz]e\b/i.exec(value)?.[0] ?? "");
      if (direction || /\s/.test(value)) return direction ? [[name, direction]] : [];
      throw new InputError(`The goal sets direction to "${value}". Write "minimize" or "maximize".`);
    }
    case "budget":
      return (
        /\d|^\S+( an?)? (dollars?|hours?|minutes?|rounds?)$/i.test(value)
          ? value.split(/[,;]\s+|\s+(?:and|or|\/)\s+(?!\d+ ?min)/)
          : []
      ).map((part) => {
        const amount = requireAmount("The goal sets a budget of", part.replace(/^(and|or) /, ""));
        return [amount.unit, amount.value];
      });
    default:
      return [[name, requireAmount(`The goal sets ${name} to`, value, name).value]];
  }
}

function readSettings(body: string): Omit<Intent, "title" | "text"> {
  const found = new Map<Setting[0], Setting[1]>();
  const fields = fieldsIn(body);
  const set = fields.filter(({ inPassing }) => !inPassing).flatMap(settingsOf);
  const said = fields.filter(({ inPassing }) => inPassing).flatMap(settingsOf);
  for (const [name, value] of [...set, ...said.filter(([unit]) => !set.some(([other]) => other === unit))]) {
    const earlier = found.get(name) ?? value;
    if (earlier !== value)
      throw new InputError(`The goal sets ${name} twice, to ${earlier} and to ${value}. Keep one.`);
    found.set(name, value);
  }
  return {
    evaluation: found.get("evaluation")?.toString(),
    metric: found.get("metric")?.toString(),
    direction: directionOf(String(found.get("direction"))),
    budget: Object.fromEntries(UNITS.filter((unit) => found.has(unit)).map((unit) => [unit, Number(found.get(unit))])),
  };
}

export const checkGoalSize = (subject: string, content: string | number): void =>
  checkSize(subject, content, LIMITS.intentBytes, "Shorten it, and point to files in the repository.");

function goalText(subject: string, source: string, typed: boolean): string {
  checkGoalSize(subject, source);
  return reading(subject, () => asRendered(source, { typed })).replace(EMPTY_FORM_FIELD, "");
}

export function intentOfIssue(title: string, rawBody: string | null): Intent {
  const heading = oneLine(title, 256);
  const body = goalText("The issue", rawBody ?? "", false);
  return { title: heading, text: `${`# ${heading}\n\n${body}`.trim()}\n`, ...readSettings(body) };
}

/** The first line below any front matter. Where that is no heading, a title in the front matter comes first. */
function titleOf(text: string): string {
  const [opening = "", , matter = ""] = FRONT_MATTER.exec(text) ?? [];
  const firstLine = (lines: string) => lines.split("\n").find((line) => !/^[\s=*_+-]*$/.test(line));
  const line = firstLine(text.slice(opening.length)) ?? firstLine(matter) ?? text;
  const named = /^title *[:=] *(["']?)(.+)\1$/m.exec(matter)?.[2];
  return oneLine(named && !line.startsWith("#") ? named : line.replace(/^#+\s*/, ""), 120);
}

/** A goal from the command line or a file. */
export function intentOfText(source: string): Intent {
  const text = goalText("The goal", source, true).trimEnd();
  if (text === "")
    throw new InputError('The goal is empty. Say what to improve, such as --goal "Lower the validation loss".');
  return { title: titleOf(text), text: `${text}\n`, ...readSettings(text) };
}

/** Anyone may write an issue, so its text can lower the budget and never raise it. */
export function lowerBudget(budget: Budget, { budget: asked }: Intent): Budget {
  const lowered = { ...budget };
  for (const unit of UNITS) {
    const amount = asked[unit];
    if (amount !== undefined && amount <= (limitsOf(budget)[unit] ?? amount)) lowered[unit] = amount;
  }
  return lowered;
}

/** The direction of a sentence that opens with "Maximise val_loss". */
function statedDirection(text: string, metric: string): Direction | undefined {
  const name = wordsOf(metric).join("[\\W_]{0,2}");
  const order = new RegExp(String.raw`(?:^[#*\- ]*|[.:] )(m(?:in|ax)imi[sz]e) (?:the )?[\x60*]*${name}(?![\w/])`, "im");
  return directionOf(order.exec(text)?.[1] ?? "");
}

/** The configuration decides how a task is judged. A goal that expects something else would waste its budget. */
export function checkIntent(
  intent: Intent,
  { evaluation, evaluationName }: Pick<Settings, "evaluation" | "evaluationName">,
): void {
  // A drafted evaluator is made to fit the goal.
  if ([intent.evaluation, evaluationName].includes("new")) return;
  const { metric, direction } = evaluation;
  const fix = 'Correct the goal, choose another evaluation, or write "evaluation: new" to have one drafted.';
  if (intent.metric && !(metric && canMean(intent.metric, metric))) {
    const measures = metric ? `measures ${metric}` : "has none";
    throw new InputError(
      `The goal names the metric "${intent.metric}", but the evaluation "${evaluationName}" ${measures}. ${fix}`,
    );
  }
  const asked = metric && (intent.direction ?? statedDirection(intent.text, metric));
  if (asked && asked !== direction) {
    throw new InputError(
      `The goal says to ${asked} ${metric}, but the evaluation "${evaluationName}" is set to ${direction} it. ${fix}`,
    );
  }
}
