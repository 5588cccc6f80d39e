import { printedIn } from "./find-metric.ts";
import { has, isTest, reachedFrom, SOURCE, type Survey, textOf } from "./survey.ts";

export const ENTRY =
  /^(?:(?:src|scripts)\/)?(run|train|main|experiment|bench(?:mark)?|train[\w-]+|ppo[\w-]*)\.(?:py|sh|[cm]?js)$/;
const PACKAGE_ENTRY = /^((?:src\/)?\w+)\/(?:run|train|main|__main__|experiment)\.py$/;
/** What measures, or holds the data. */
export const JUDGES = /(^|\/)(prepare|eval(uat\w+)?|scor\w+|metrics?|data(sets?)?|envs?|environments?)([_./]|$)/;

/** The name for `python -m`, if `path` is a package's script. Started as a file, it could not import its package. */
export function moduleOf(path: string, survey: Survey): string | undefined {
  const folder = PACKAGE_ENTRY.exec(path)?.[1];
  if (!folder || ENTRY.test(path) || isTest(path) || !has(survey, `${folder}/__init__.py`)) return undefined;
  return path.replace(/^src\/|(\/__main__)?\.py$/g, "").replaceAll("/", ".");
}

/** The script that runs an experiment: one that nothing else starts, and that leads to a printed result if any does. */
export function entryOf(survey: Survey): string | undefined {
  const scripts = [...survey.texts.keys()].filter((path) => ENTRY.test(path) || moduleOf(path, survey));
  const rank = (path: string): number => {
    const isPart = scripts.some((other) => other !== path && reachedFrom(other, survey).includes(path));
    const reports = printedIn(textOf(reachedFrom(path, survey), survey)).best !== undefined;
    return (
      8 * Number(!isPart) +
      4 * Number(reports) +
      2 * Number(/\b(train|run)\./.test(path)) +
      Number(path.endsWith(".py"))
    );
  };
  const others = [...survey.texts].filter(
    ([path]) => SOURCE.test(path) && !path.includes("/") && !JUDGES.test(path) && !isTest(path),
  );
  return scripts.sort((a, b) => rank(b) - rank(a))[0] ?? others.find(([, text]) => printedIn(text).best)?.[0];
}
