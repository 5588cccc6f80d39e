import { join } from "node:path";
import type { Git } from "../base/git/git.ts";
import { emptyFolder } from "../base/system/disk.ts";

const MAX_PACKS = 40;

/** The git objects of what steps may see, for a project whose commits also hold what they may not. */
export class VisibleObjects {
  #packed: string[] = [];

  constructor(
    private readonly git: Git,
    readonly dir: string,
  ) {}

  /** `commit` has no parent, and holds only visible files. Only what is new is packed. */
  async add(commit: string): Promise<void> {
    if (this.#packed.includes(commit)) return;
    if (this.#packed.length >= MAX_PACKS) this.#packed = [];
    if (this.#packed.length === 0) emptyFolder(join(this.dir, "pack"));
    const revisions = [commit, ...this.#packed.slice(-1).map((known) => `^${known}^{tree}`)];
    await this.git.text(["pack-objects", "--revs", "--quiet", "--window=0", join(this.dir, "pack", "pack")], {
      input: `${revisions.join("\n")}\n`,
    });
    this.#packed.push(commit);
  }
}
