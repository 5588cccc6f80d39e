import { z } from "zod";
import { agree } from "./formats/amount.ts";
import { type Form, formSchema, type Report } from "./formats/report.ts";
import type { Series } from "./series.ts";

/** Where the baseline reported a number. Later runs are read there and nowhere else. */
export const shapeSchema = z.object({
  command: z.string(),
  stream: z.enum(["stdout", "file", "stderr"]),
  form: formSchema,
  /** The `words` of the baseline's other reports that differ from this one in nothing else. */
  twins: z.array(z.string()),
  /** What an `error` field said in the baseline. The same text in a later run is not a failure. */
  error: z.string().optional(),
  unit: z.object({ text: z.string(), family: z.string(), scale: z.number(), certain: z.boolean() }),
  /** Whether a comma in a later value sets off thousands. */
  grouped: z.boolean(),
  /** Whether it was in a table's file, with no empty cell in its column. */
  isInEveryRow: z.boolean().optional(),
  line: z.string(),
});
export type Shape = z.infer<typeof shapeSchema>;

/** Words that make a longer name a likely result, where any other word makes it another number. */
const SUMS_UP =
  /\b(mean|avg|average|median|final|last|best|overall|total|min|minimum|max|maximum|test|val|valid|validation|eval|holdout|cv|oof)\b/i;
const SPLIT = /^(train(ing)?|val(id(ation)?)?|test(ing)?|eval(uation)?|dev)$/i;

const splitOf = ({ words }: Form): string => words.filter((word) => SPLIT.test(word)).join();
const isPlain = ({ form }: Series): boolean => form.kind !== "variant";
const isResult = ({ form }: Series): boolean => form.kind === "result";

/** Whether `a` ends in another value than `b`. */
export function differ({ last: a }: Series, { last: b }: Series): boolean {
  if (a.value.kind === "amount" && b.value.kind === "amount") return !agree(a.value, b.value);
  // A setting that is echoed, such as "loss: mse", is no rival to a number.
  return a.value.kind !== "text";
}

/**
 * The series that the baseline's output may mean, likeliest first. More than one is real doubt. `all` is one stream's,
 * oldest first. With `summarises`, the many reports of a series count, and not the last report of all.
 */
export function candidatesAmong(all: Series[], summarises: boolean): Series[] {
  const plain = all.filter(isPlain);
  const pool = plain.length > 0 ? plain : all;
  const last = pool.at(-1);
  if (!last) return [];
  const long = pool.filter(({ count }) => count > 1);
  if (summarises && long.length > 0) return long.toReversed();
  if (plain.length === 0) return [last, ...pool.filter((other) => other !== last && differ(other, last)).reverse()];

  const likeliest = isResult(last) ? last : steadiest(plain.filter((other) => other === last || echoes(last, other)));
  const chosen = plain.find((other) => praises(likeliest, other)) ?? likeliest;
  const isFinal = isResult(chosen) && chosen.form.path.length === 0;
  const rivals = all.filter((other) => {
    if (other === chosen || !differ(other, chosen)) return false;
    if (!isPlain(other)) return other.latest > chosen.latest && outranks(other, chosen);
    return other.latest === chosen.latest || (!isFinal && isResult(other)) || isPeer(other, chosen);
  });
  const earlierResults = isFinal ? [] : rivals.filter(isResult).reverse();
  return [...new Set([...earlierResults, chosen, ...rivals.reverse()])];
}

/** Whether `other` is as likely as the later `chosen`: that is a training value, or both are similar lines with no order. */
function isPeer(other: Series, chosen: Series): boolean {
  if (!areAlike(other.form, chosen.form)) return false;
  const [split, otherSplit] = [splitOf(chosen.form), splitOf(other.form)];
  if (split !== "" || otherSplit !== "") return /^train\w*$/i.test(split) && /val|test|dev/i.test(otherSplit);
  const isUnordered = ({ count, form, last }: Series) =>
    count === 1 && form.words.length > 0 && last.step === undefined;
  return isUnordered(other) && isUnordered(chosen) && !/final|after|last|end/i.test(chosen.form.words.join());
}

/** Whether it only echoes a setting that has the name, such as "loss: mse". */
export const isSetting = ({ last: { value, line, valueAt }, unit }: Series): boolean =>
  unit === null &&
  value.kind === "text" &&
  /^\W*(?!none|null|n\/a|true|false|[\w.]+\()\p{L}/iu.test(line.slice(valueAt));

/** Whether a line only says again what another has said, as "Saved the model, val_loss=0.41" does. */
function echoes({ last: echo }: Series, other: Series): boolean {
  const { value } = other.last;
  if (echo.value.kind !== "amount" || value.kind !== "amount") return false;
  return agree(echo.value, value) && (isResult(other) || value.resolution <= echo.value.resolution);
}

/**
 * Whether a line repeats a step's number because it is a record, as "loss 0.41 is the best so far" does. Such a line
 * is missing when a run gets worse, so reading it would score every run by its luckiest step.
 */
function praises(praise: Series, other: Series): boolean {
  const { line, valueAt, value } = praise.last;
  if (other === praise || other.last.step === undefined || other.count < praise.count) return false;
  const isSame = value.kind === "amount" && other.last.value.kind === "amount" && !differ(other, praise);
  return isSame && /\b(best|improve\w*)\b/i.test(line.slice(valueAt));
}

/** Of series that end in the same number, the one that later runs are most likely to print too. */
const steadiest = (same: Series[]): Series =>
  same.findLast(isResult) ?? same.reduce((best, series) => (series.count > best.count ? series : best));

function outranks(longer: Series, chosen: Series): boolean {
  const { label, path, words } = longer.form;
  const isOneResult = isResult(chosen) && chosen.count === 1;
  const added = [...path, ...words.slice(-2), label].join(" ").replace(chosen.form.label, "");
  return SUMS_UP.test(added) || (!isOneResult && longer.first > chosen.latest);
}

/** Whether two forms differ at most in the words before them. */
export const areAlike = (a: Form, b: Form): boolean =>
  a.kind === b.kind && a.label === b.label && a.nth === b.nth && a.path.join() === b.path.join();

export const isSameForm = (a: Form, b: Form): boolean => areAlike(a, b) && a.words.join() === b.words.join();

/**
 * Which of a later run's series has the baseline's shape, or -1. They are oldest first. A line's words may change, as
 * when it names the model, unless they are what tells it from another report.
 */
export function indexInShape(
  all: Pick<Report, "form" | "step">[],
  { form, twins }: Shape,
  summarises: boolean,
): number {
  const namesItsSplit = form.label.split(/[\W_]/).some((word) => SPLIT.test(word));
  const alike = all.filter(
    (other) =>
      areAlike(other.form, form) &&
      (namesItsSplit || splitOf(other.form) === splitOf(form)) &&
      !twins.includes(other.form.words.join()),
  );
  const same = alike.find((other) => isSameForm(other.form, form));
  const last = alike.at(-1);
  // A similar line after the baseline's is accepted only if its step is higher. Otherwise it is ambiguous.
  const goesOn = !summarises && alike.every((other) => other === last || Number(other.step) < Number(last?.step));
  return last && (last === same || alike.length === 1 || goesOn) ? all.indexOf(last) : -1;
}
