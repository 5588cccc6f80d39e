import { jsonIn } from "../../../base/text/formats.ts";
import type { Point, Space } from "../../../config/tune-space.ts";
import { axisOf } from "../../../search/tune/axis.ts";
import type { Entry } from "../entries/draft.ts";

// A route's values live in its text alone, so a person can write or correct one by hand.

export function formatPoint(point: Point): string {
  const spell = (value: Point[string]) => (/^[\w.+-]*\w$/.test(String(value)) ? value : JSON.stringify(value));
  return `Set ${Object.entries(point)
    .map(([name, value]) => `${name}=${spell(value)}`)
    .join(", ")}`;
}

/** The `name=value` pairs of a text that the space has, each brought into its range. */
export function pointIn(text: string, space: Space): Point {
  const point: Point = {};
  for (const [, name = "", quoted, bare = ""] of text.matchAll(
    /(?<![\w.-])([\w.-]+)`?\s*=\s*`?(?:("(?:[^"\\]|\\.)*")|([\w.+-]*\w))/g,
  )) {
    const parameter = Object.hasOwn(space, name) ? space[name] : undefined;
    if (!parameter) continue;
    const spelt = quoted ? String(jsonIn(quoted) ?? quoted.slice(1, -1)) : bare;
    if (parameter.choices) {
      const choice = parameter.choices.find((value) => String(value) === spelt || value === Number(spelt));
      if (choice !== undefined) point[name] = choice;
    } else if (spelt !== "" && Number.isFinite(Number(spelt))) {
      const axis = axisOf(name, parameter);
      point[name] = axis.decode(axis.encode(Math.max(parameter.min, Number(spelt))));
    }
  }
  return point;
}

/** The values that the routes among `entries` suggest, in their order. */
export const pointsIn = (entries: Entry[], space: Space): { id: string; point: Point }[] =>
  entries.flatMap(({ id, kind, text }) => (kind === "route" ? { id, point: pointIn(text, space) } : []));
