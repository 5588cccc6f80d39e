import { createHash } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { basename, join, relative, resolve } from "node:path";
import { BlockedError } from "../../base/errors.ts";
import { entriesOf, isWithin } from "../../base/system/disk.ts";
import { expandHome, type Host, untrackedRoot } from "../../base/system/host.ts";
import type { Settings } from "../../config/settings.ts";

// A machine that shares no folder has its own copy of what `sandbox.read` names.

const MOST_ENTRIES = 2000;
/** These differ from one good copy to the next. */
const NOT_DATA = /^(\.|__pycache__$)/;
/** On another machine, setup or the prelude may supply these. */
const ENVIRONMENT = /^(\.?(venv|env|conda|pixi)|node_modules)$/;
const ENVIRONMENT_MARKS = ["pyvenv.cfg", "conda-meta"];

export class DataCopy {
  readonly #root: string;
  readonly #places: { entry: string; path: string }[];

  constructor(
    private readonly host: Host,
    cacheDir: string,
    { sandbox }: Settings,
  ) {
    this.#root = untrackedRoot(host, cacheDir);
    this.#places = sandbox.read.map((entry) => ({ entry, path: resolve(this.#root, expandHome(entry, host.env)) }));
  }

  /** The entries that this machine lacks. Throws a BlockedError if one is the project's own data. */
  missing(): string[] {
    const missing = this.#places.filter(({ path }) => !existsSync(path));
    const own = missing.find(({ path }) => isWithin(path, this.#root) && !ENVIRONMENT.test(basename(path)));
    if (!own) return missing.map(({ entry }) => entry);
    throw new BlockedError({
      reason: `sandbox.read names ${own.entry}, and there is no ${own.path}. Files that git does not track are not sent.`,
      fix: this.host.projectDir
        ? "Copy it there, or take it out of sandbox.read."
        : "Name a copy of the project on that machine that has it, with executor.checkout.",
    });
  }

  /** Tells copies of the project's own data apart, by the names and sizes of their first files. Undefined if it has none. */
  digest(): string | undefined {
    const queue = this.#places.flatMap(({ path }) => (isWithin(path, this.#root) ? path : []));
    const files: string[] = [];
    for (const path of queue) {
      if (basename(path) === "node_modules") continue;
      const stats = statSync(path, { throwIfNoEntry: false });
      if (stats?.isFile()) files.push(`${relative(this.#root, path)} ${stats.size}`);
      const names = stats?.isDirectory() && queue.length < MOST_ENTRIES ? entriesOf(path) : [];
      if (names.some((name) => ENVIRONMENT_MARKS.includes(name))) continue;
      const data = names.filter((name) => !NOT_DATA.test(name)).sort();
      if (data.length > 0) files.push(`${relative(this.#root, path)}/ ${data.length}`);
      queue.push(...data.slice(0, MOST_ENTRIES - queue.length).map((name) => join(path, name)));
    }
    return files.length > 0 ? createHash("sha256").update(files.join("\n")).digest("hex").slice(0, 12) : undefined;
  }
}
