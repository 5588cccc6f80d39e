import { randomUUID } from "node:crypto";
import { createReadStream, mkdirSync } from "node:fs";
import { join, relative } from "node:path";
import { DAY_MS } from "../../base/duration.ts";
import type { Git } from "../../base/git/git.ts";
import { remove, removeOlder } from "../../base/system/disk.ts";
import type { Project } from "../../checkout/project.ts";
import { type Delivery, idsIn } from "../far/receive.ts";
import type { Link } from "./link.ts";

// The far side has no way to the project's remote, and no token for one. It is sent what it lacks of each commit.

const CHUNK_BYTES = 4 * 2 ** 20;
/** The commit that was sent last. The next is likely to share most of its files. */
const LATEST = "refs/latest";

export class Sender {
  constructor(
    private readonly link: Link,
    private readonly project: Project,
    private readonly signal: AbortSignal,
  ) {}

  /** Sends the commits' files, with their submodules and LFS objects, and the history of the first. */
  async send([first, ...others]: [string, ...string[]]): Promise<void> {
    const { project } = this;
    const wanted = new Set<string>();
    for (const commit of new Set([first, ...others]))
      for (const part of (await project.snapshot(commit)).parts) wanted.add(part);
    const lfs = await project.lfsFiles([...wanted]);
    // The steps' history reads the commits that lead from one of the remote's to this one.
    const chain = new Set([...(await Promise.all([...wanted].map((commit) => project.chainOf(commit)))).flat()]);
    await this.#sendCommits([...chain], first);
    for (const path of await this.#lacking(lfs)) await this.#upload(join(project.remote.cacheDir, path), path);
    await this.#sendHistory((await project.chainOf(first)).at(-1) ?? first);
  }

  async #lacking(files: string[]): Promise<string[]> {
    const paths = files.map((file) => relative(this.project.remote.cacheDir, file));
    return paths.length > 0 ? this.link.call("lacks", paths, { signal: this.signal }) : [];
  }

  async #sendCommits(commits: string[], latest: string): Promise<void> {
    const { project } = this;
    const refOf = (commit: string) => `refs/cache/${commit}`;
    const [last, ...found] = await this.#lookUp("project", [LATEST, ...commits.map(refOf)]);
    const lacking = commits.filter((_, index) => !found[index]);
    if (lacking.length === 0) return;
    const known = [last, ...found.filter(Boolean).slice(0, 4)].flatMap((id) => (id ? [`${id}^{tree}`] : []));
    const trees = (await idsIn(project.git, known)).flatMap((id) => (id ? [`^${id}`] : []));
    const input = [...lacking.map((commit) => `${commit}^{tree}`), ...trees].join("\n");
    const files = await project.git.lines(["rev-list", "--objects", "--stdin"], { input: `${input}\n` });
    const parents = await Promise.all(lacking.map(async (commit) => (await project.linksOf(commit)).parent));
    await this.#deliver(project.git, [...lacking, ...files], {
      store: "project",
      shallow: lacking.filter((_, index) => parents[index] === undefined),
      refs: { ...Object.fromEntries(lacking.map((commit) => [refOf(commit), commit])), [LATEST]: latest },
    });
  }

  async #sendHistory(tip: string): Promise<void> {
    const ref = `refs/tips/${tip}`;
    if ((await this.#lookUp("history", [ref]))[0]) return;
    const { source, objects, shallow, tags } = await this.project.history(tip);
    if (!objects.includes(tip)) return;
    const found = await this.#lookUp("history", objects);
    await this.#deliver(
      source,
      objects.filter((_, index) => !found[index]),
      { store: "history", shallow, refs: { ...Object.fromEntries(tags.map(({ ref, id }) => [ref, id])), [ref]: tip } },
    );
  }

  #lookUp(store: Delivery["store"], names: string[]): Promise<(string | null)[]> {
    return this.link.call("lookUp", { store, names }, { signal: this.signal });
  }

  async #deliver(source: Git, objects: string[], delivery: Omit<Delivery, "pack">): Promise<void> {
    const { signal } = this;
    const pack = objects.length > 0 ? { path: `incoming/${randomUUID()}.pack`, objects: objects.length } : null;
    // Not under /tmp, which may be too small for a project's first pack.
    const drafts = join(this.project.remote.cacheDir, "sending");
    removeOlder(drafts, DAY_MS);
    const dir = join(drafts, randomUUID());
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    try {
      if (pack) {
        const name = await source.text(["pack-objects", "--quiet", join(dir, "pack")], {
          input: `${objects.join("\n")}\n`,
          // Git would otherwise draft the pack inside the person's repository.
          env: { GIT_OBJECT_DIRECTORY: dir, GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(`${source.dir}/objects`) },
          signal,
        });
        await this.#upload(join(dir, `pack-${name}.pack`), pack.path);
      }
      await this.link.call("receive", { ...delivery, pack }, { signal });
    } finally {
      remove(dir);
    }
  }

  async #upload(file: string, to: string): Promise<void> {
    const { link, signal } = this;
    const path = `incoming/${randomUUID()}`;
    let offset = 0;
    for await (const chunk of createReadStream(file, { highWaterMark: CHUNK_BYTES })) {
      await link.call("put", { path, offset, base64: chunk.toString("base64"), to: null }, { signal });
      offset += chunk.length;
    }
    await link.call("put", { path, offset, base64: "", to }, { signal });
  }
}
