import { formatSeconds } from "../../base/duration.ts";
import { LIMITS } from "../../base/limits.ts";
import { bullets, present, section, sentences, table } from "../../base/text/blocks.ts";
import { toCsv } from "../../base/text/cells.ts";
import { formatRough, formatScore, type Uncertainty } from "../../base/text/numbers.ts";
import { code, inline, listSome, oneLine, plural } from "../../base/text/text.ts";
import type { Parameter } from "../../config/tune-space.ts";
import { describeValues, type Effect, type Sweep, type SweepCut } from "../../records/sweep.ts";

const CUTS: Record<SweepCut, string> = {
  hours: "its share of the hours was used",
  limit: `a sweep makes at most ${LIMITS.sweepRuns}`,
  job: "the runner's job was running out of time",
  person: "a person stopped or steered the task",
  crashes: "they all crashed",
  exhausted: "every combination had been tried",
  policy: "the policy did not allow a value",
};
const FAILURES = { crashed: "crashed", stopped: "stopped early", failed: "broke a limit or a guard" };

/** What a sweep ran. */
export function describeRuns({ request, points, reused, cut }: Sweep): string {
  const failures = Object.entries(FAILURES).flatMap(([kind, words]) => {
    const count = points.filter(({ ending }) => ending === kind).length;
    return count > 0 ? `${count} ${words}` : [];
  });
  return sentences(
    cut ? `${points.length} of ${request.runs} runs, since ${CUTS[cut]}.` : `${plural(points.length, "run")}.`,
    failures.length > 0 && `Of those, ${failures.join(", ")}.`,
    reused > 0 && `It began with ${plural(reused, "point")} of earlier sweeps.`,
  );
}

const rangeOf = (parameter: Parameter | undefined): string =>
  parameter?.choices ? listSome(parameter.choices.map(String), 6) : `${parameter?.min} to ${parameter?.max}`;

/** One line for each setting that mattered, the most first, and one for the rest. */
export function describeEffects({ request, settings, chosen, effects }: Sweep): string[] {
  const matters = ({ worth, fails }: Effect) => worth !== null || fails;
  const lines = effects.filter(matters).map(({ name, worth, between, fails, edge }) => {
    const found = present(
      fails && "decides which runs fail or fall far behind",
      worth !== null &&
        `moves the metric by about ${formatRough(worth)}${between ? ` between ${between.join(" and ")}` : ""}`,
    );
    const best = `Best: ${chosen[name]}${chosen[name] === settings[name] ? ", as before" : `, was ${settings[name]}`}`;
    const beyond = edge ? `. That is its ${edge}, so the best may lie beyond` : "";
    return oneLine(`${name} (${rangeOf(request.parameters[name])}) ${found.join(", and ")}. ${best}${beyond}.`, 300);
  });
  const rest = Object.keys(request.parameters).filter((name) => !effects.some((it) => it.name === name && matters(it)));
  const unseen = `These runs show no clear effect of ${listSome(rest, 12)}.`;
  return present(...lines, rest.length > 0 && oneLine(unseen, 400));
}

export const sweepCsv = ({ request, points }: Sweep): string =>
  toCsv([
    ["run", ...Object.keys(request.parameters), "metric", "ending", "seconds", "seed", "detail"],
    ...points.map(({ values, metric, ending, seconds, seed, detail = null }, index) => [
      index + 1,
      ...Object.keys(request.parameters).map((name) => values[name] ?? null),
      ...[metric, ending, seconds, seed, detail],
    ]),
  ]);

export function sweepSection(sweep: Sweep, noise: Uncertainty): string {
  return section(
    "Sweep",
    `In ${code(sweep.request.file)}: ${describeRuns(sweep)} They took ${formatSeconds(sweep.seconds)}. No verdict rests on them, since the best of many runs is partly luck.`,
    bullets(
      describeEffects(sweep).map((line) => inline(line, 400)),
      3000,
    ),
    table(
      ["Run", "Values", "Result"],
      sweep.points.map(({ values, metric, detail = "" }, index) => [
        String(index + 1),
        inline(describeValues(values), 400),
        metric === null ? inline(detail) : formatScore(metric, noise),
      ]),
      4000,
    ),
  );
}
