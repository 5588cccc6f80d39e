import { isWithin, trace } from "../base/system/disk.ts";
import type { Visibility } from "./sandbox.ts";

export const realOf = (path: string): string => trace(path)?.real ?? path;
const linksTo = (path: string): string[] => trace(path)?.links.map(({ at }) => at) ?? [];

/** Whether a path lies in one of `folders`, by its name or by where it leads. */
export function insideOneOf(folders: string[]): (path: string) => boolean {
  const places = [...folders, ...folders.map(realOf)];
  return (path) => [path, realOf(path)].some((it) => places.some((place) => isWithin(it, place)));
}

/** What every step's view has in common. */
interface Rules {
  shown: string[];
  /** Each step has its own, and a person can have paths inside them shown. */
  private: string[];
  /** No setting shows these. */
  never: string[];
}

export function visibilityOf(rules: Rules): Visibility {
  const isNeverShown = insideOneOf(rules.never);
  const hidden = ["/", ...rules.private].map(realOf);
  let always: { places: string[]; links: string[] } | undefined;
  return {
    keepsPrivate: insideOneOf([...rules.never, ...rules.private]),
    lacks(path, more) {
      always ??= { places: rules.shown.map(realOf), links: rules.shown.flatMap(linksTo) };
      const places = [...always.places, ...more.map(realOf)];
      // The links on the way to what is shown are made in the sandbox too.
      const links = [...always.links, ...more.flatMap(linksTo)];
      const depth = (at: string, folders: string[]) =>
        Math.max(0, ...folders.map((folder) => (isWithin(at, folder) ? folder.length : 0)));
      const needed = [realOf(path), ...linksTo(path).filter((at) => !links.includes(at))];
      const isShown = needed.every((at) => depth(at, places) > depth(at, hidden));
      return !isShown && !isNeverShown(path) && !hidden.includes(realOf(path));
    },
  };
}
