import { z } from "zod";
import { agree } from "./amount.ts";
import { type Form, formSchema } from "./report.ts";
import type { Series } from "./series.ts";

/** Where the baseline reported a number. Later runs are read there and nowhere else. */
export const shapeSchema = z.object({
  command: z.string(),
  stream: z.enum(["stdout", "file", "stderr"]),
  form: formSchema,
  /** Whether the baseline had another report that only its words told apart. */
  hasTwin: z.boolean(),
  unit: z.object({ text: z.string(), family: z.string(), scale: z.number(), certain: z.boolean() }),
  /** Whether commas set off thousands. */
  grouped: z.boolean(),
  line: z.string(),
});
export type Shape = z.infer<typeof shapeSchema>;

/** Words that make a longer name a likely result, where any other word makes it another number. */
const SUMS_UP =
  /\b(mean|avg|average|median|final|last|best|overall|total|min|minimum|max|maximum|test|val|valid|validation|eval|holdout|cv|oof)\b/i;
const SPLIT = /^(train(ing)?|val(id(ation)?)?|test(ing)?|eval(uation)?|dev)$/i;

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

  const chosen = isResult(last) ? last : steadiest(plain.filter((other) => other === last || echoes(last, other)));
  const isFinal = isResult(chosen) && chosen.form.path.length === 0;
  const rivals = all.filter((other) => {
    if (other === chosen || !differ(other, chosen)) return false;
    if (!isPlain(other)) return other.latest > chosen.latest && outranks(other, chosen);
    return other.latest === chosen.latest || (!isFinal && isResult(other));
  });
  const earlierResults = isFinal ? [] : rivals.filter(isResult).reverse();
  return [...new Set([...earlierResults, chosen, ...rivals.reverse()])];
}

/** Whether a line only says again what another has said, as "Saved the model, val_loss=0.41" does. */
function echoes({ last: echo }: Series, other: Series): boolean {
  const { value } = other.last;
  if (echo.value.kind !== "amount" || value.kind !== "amount") return false;
  return agree(echo.value, value) && (isResult(other) || value.resolution <= echo.value.resolution);
}

/** Of series that end in one number, the one that other runs are surest to end in too. */
const steadiest = (same: Series[]): Series =>
  same.findLast(isResult) ?? same.reduce((best, series) => (series.count >= best.count ? series : best));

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
 * Which of a later run's forms has the baseline's shape, or -1. Its words may change, as when a line names the model,
 * unless they are what tells it from another report.
 */
export function indexInShape(forms: Form[], { form, hasTwin }: Shape): number {
  const splits = ({ words }: Form) => words.filter((word) => SPLIT.test(word)).join();
  const alike = forms.filter((other) => areAlike(other, form) && splits(other) === splits(form));
  const same = alike.filter((other) => isSameForm(other, form));
  const [match, second] = same.length > 0 || hasTwin ? same : alike;
  return match && !second ? forms.indexOf(match) : -1;
}
