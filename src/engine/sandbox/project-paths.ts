import { isAbsolute, join, relative, resolve } from "node:path";
import { isWithin, trace } from "../base/system/paths.ts";
import type { Environment } from "../base/system/process.ts";
import type { Variables } from "./variables.ts";

/**
 * `path` from the root of the person's checkout, by whichever links it gets there. Null if it lies elsewhere. Links
 * inside the checkout are not followed, since the commit has its own.
 */
export function inCheckout(path: string, checkout: string | null): string | null {
  if (checkout === null || !isAbsolute(path)) return null;
  const names = resolve(path).split("/");
  for (let depth = 2; depth <= names.length; depth++) {
    const real = trace(names.slice(0, depth).join("/"))?.real;
    if (real === undefined) return null;
    if (isWithin(real, checkout)) return join(relative(checkout, real), ...names.slice(depth));
  }
  return null;
}

/**
 * `env` with each path into the person's checkout, such as PYTHONPATH=$PWD/src, leading to the same place under `root`.
 * A path stays as it is unless `root` `has` it.
 */
export function pointedAt(
  root: string,
  env: Environment,
  checkout: string | null,
  has: (path: string) => boolean = () => true,
): Variables {
  const moved = (entry: string) => {
    const path = inCheckout(entry, checkout);
    return path !== null && has(path) ? join(root, path, entry.endsWith("/") ? "/" : "") : entry;
  };
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, value.split(":").map(moved).join(":")]],
    ),
  );
}
