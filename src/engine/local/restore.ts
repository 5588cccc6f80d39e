// Takes a damaged task, or the memory, back to its last whole commit. Whatever is taken out of the way is saved.
import { appendFileSync, existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { InputError } from "../base/errors.ts";
import { AUTHOR, configVariables, LS_TREE } from "../base/git/git.ts";
import { writeInside } from "../base/system/disk.ts";
import { FIRST_RECORD, fieldsIn } from "../ledger/layout.ts";
import {
  branchRef,
  candidateRef,
  experimentBranch,
  LAST_LEASE_REF,
  ledgerBranch,
  MEMORY_BRANCH,
} from "../records/refs.ts";
import { MEMORY, type Reading, type Refs, type Storage } from "./damage.ts";

const MEMORY_REF = branchRef(MEMORY_BRANCH);

/** A commit of a ledger or of the memory. `files` has the id of each path, and `lost` the paths whose object is gone. */
interface Version {
  sha: string;
  files: Map<string, string>;
  lost: string[];
}

/** One run of `doctor --fix`. */
export class Restoration {
  readonly #name = `set-aside/${new Date().toISOString().replace(/[:.]/g, "-")}`;
  readonly folder: string;

  constructor(private readonly storage: Storage) {
    this.folder = join(storage.dir, "loopwright", this.#name);
  }

  /** Moves a file of the git folder, if it is there. */
  setAside(path: string): void {
    if (!existsSync(join(this.storage.dir, path))) return;
    mkdirSync(dirname(join(this.folder, path)), { recursive: true });
    renameSync(join(this.storage.dir, path), join(this.folder, path));
  }

  /** Returns false if no commit of the memory was usable. Lost files other than the `needed` ones are dropped. */
  async restoreMemory(refs: Refs, needed: string[]): Promise<boolean> {
    const usable = async ({ lost }: Version) => !needed.some((path) => lost.includes(path));
    const kept = await this.#goBack(MEMORY, refs.get(MEMORY_REF), usable);
    await this.#move(MEMORY, refs, new Map([[MEMORY_REF, kept?.sha ?? null]]));
    return kept !== null;
  }

  /** Returns what is left of the ledger. Set unreadable objects aside first, so that git reports them as missing. */
  async restoreTask(task: string, refs: Refs): Promise<Reading | null> {
    const { storage } = this;
    const [ledgerRef, branch] = [branchRef(ledgerBranch(task)), branchRef(experimentBranch(task))];
    const usable = async ({ sha }: Version) => {
      const reading = await storage.readLedger(sha);
      if (!reading || !refs.has(branch)) return reading;
      if (!reading.base) {
        throw new InputError(
          `The project's own commit that the task started from is damaged. Fetch it again or restore it from a backup, then run this again.`,
        );
      }
      return (await storage.isWhole([reading.head], reading.base)) ? reading : null;
    };
    const kept = refs.has(ledgerRef) ? await this.#goBack(task, refs.get(ledgerRef), usable) : null;
    const ledger = kept?.found;
    const base = ledger?.base;
    const isCut = refs.has(ledgerRef) && kept?.from !== refs.get(ledgerRef);

    const recorded = JSON.stringify(ledger?.records ?? []);
    const candidates = new Map(
      ledger?.records.flatMap((record) =>
        record.type === "round" ? [[candidateRef(task, record.number), record.commit] as const] : [],
      ),
    );
    const wanted: Refs = new Map();
    for (const [ref, sha] of refs) {
      if (ref === ledgerRef) wanted.set(ref, kept?.sha ?? null);
      else if (sha && (await storage.isWhole([sha], base))) {
        const fits = async () => (ref === branch ? this.#differsByHand(sha, ledger?.head) : recorded.includes(sha));
        wanted.set(ref, !isCut || (await fits()) ? sha : ref === branch ? (ledger?.head ?? null) : null);
      } else {
        const commit = (ref === branch ? ledger?.head : candidates.get(ref)) ?? null;
        wanted.set(ref, (await storage.isWhole([commit], base)) ? commit : null);
      }
    }
    await this.#move(task, refs, wanted, base);
    return ledger ?? null;
  }

  /** Whether only a person's commits lie between the branch and the ledger's head. */
  async #differsByHand(tip: string, head: string | undefined): Promise<boolean> {
    const ours = ["rev-list", "--fixed-strings", `--committer=${AUTHOR.email}`, `${head}...${tip}`];
    return head !== undefined && (await this.storage.lines(ours)).length === 0;
  }

  /** Finds and repairs the newest commit that `accept` takes. The files of newer commits are saved. */
  async #goBack<Found>(
    owner: string,
    tip: string | null | undefined,
    accept: (version: Version) => Promise<Found | null | false>,
  ): Promise<{ from: string; sha: string; found: Found } | null> {
    const commits = await this.#commitsOf(owner, tip);
    const passedOver = new Map<string, string>();
    let lostRecord: [string, string | undefined] | undefined;
    for (const [index, from] of commits.entries()) {
      const version = await this.#versionAt(from);
      if (!version) continue;
      const { files, lost } = version;
      // Every commit since a lost record lacks it, and reading each in full would take minutes.
      const found = lostRecord && files.get(lostRecord[0]) === lostRecord[1] ? null : await accept(version);
      if (found) {
        await this.#save(owner, passedOver, files);
        return { from, sha: await this.#madeWhole(version, commits.slice(index + 1)), found };
      }
      const path = lost.find((each) => each.startsWith("records/"));
      lostRecord = path === undefined ? undefined : [path, files.get(path)];
      for (const [path, id] of files) if (!passedOver.has(path) && !lost.includes(path)) passedOver.set(path, id);
    }
    await this.#save(owner, passedOver, new Map());
    return null;
  }

  /** Newest first. If a lost commit breaks the line of parents, the others are looked for among all objects. */
  async #commitsOf(owner: string, tip: string | null | undefined): Promise<string[]> {
    const { storage } = this;
    const intact = tip && (await storage.lines(["rev-list", "--first-parent", tip]).catch(() => null));
    if (intact) return intact;

    const objects = await storage.lines(["cat-file", "--batch-all-objects", "--unordered", "--batch-check"]);
    const shas = objects.flatMap((line) => /^(\w+) commit /.exec(line)?.[1] ?? []);
    const listing = await storage.lines(["rev-list", "--no-walk", "--timestamp", "--parents", "--stdin"], shas);
    const commits = new Map(
      listing.map((line) => line.split(" ")).map(([seconds, sha = "", parent = ""]) => [sha, { seconds, parent }]),
    );
    /** `sha` and its ancestors, as far as they are there, or as far as they were made at `seconds`. */
    function* lineOf(sha: string, seconds?: string): Generator<string> {
      for (let at = commits.get(sha); at && (seconds ?? at.seconds) === at.seconds; at = commits.get(sha)) {
        yield sha;
        sha = at.parent;
      }
    }

    const marks = await storage.git.read(
      shas.map((sha) => `${sha}:${owner === MEMORY ? "memory.json" : FIRST_RECORD}`),
    );
    // A fetched memory is another one. A fetched ledger may be a colleague's of the same name, so it comes last.
    const fetched = new Set(await storage.lines(["rev-list", `--remotes=*/loopwright/*${owner}`]));
    const others = shas
      .filter((sha, index) => {
        const { task, books } = fieldsIn(marks[index]);
        return owner === MEMORY ? books !== undefined && !fetched.has(sha) : task === owner;
      })
      .map((sha) => ({ sha, seconds: commits.get(sha)?.seconds }))
      .map(({ sha, seconds }) => ({ sha, seconds: Number(seconds), depth: [...lineOf(sha, seconds)].length }))
      .sort(
        (a, b) => Number(fetched.has(a.sha)) - Number(fetched.has(b.sha)) || b.seconds - a.seconds || b.depth - a.depth,
      );
    return [...new Set([...lineOf(tip ?? ""), ...others.map(({ sha }) => sha)])];
  }

  /** Null if one of its folders is lost. */
  async #versionAt(sha: string): Promise<Version | null> {
    const entries = await this.storage.git.list([...LS_TREE, "-r", "-l", "-z", sha]).catch(() => null);
    if (!entries) return null;
    const version: Version = { sha, files: new Map(), lost: [] };
    for (const entry of entries) {
      // Git prints no number as the size of a missing object.
      const [, id = "", size, path = ""] = /^\d+ \w+ (\w+) +(\S+)\t(.*)$/s.exec(entry) ?? [];
      version.files.set(path, id);
      if (Number.isNaN(Number(size))) version.lost.push(path);
    }
    return version;
  }

  /** The commit itself, or a copy without its lost files on top of the newest of `older` whose history is whole. */
  async #madeWhole({ sha, files, lost }: Version, older: string[]): Promise<string> {
    const { storage } = this;
    if (await storage.isWhole([sha])) return sha;
    let [low, high] = [0, older.length];
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      if (await storage.isWhole(older.slice(middle, middle + 1))) high = middle;
      else low = middle + 1;
    }
    const durable = configVariables(storage.git.env, await storage.git.durableSettings());
    const env = { ...durable, GIT_INDEX_FILE: join(this.folder, "index") };
    const input = [...files].flatMap(([path, id]) => (lost.includes(path) ? [] : `100644 ${id}\t${path}\0`)).join("");
    mkdirSync(this.folder, { recursive: true });
    await storage.git.text(["update-index", "-z", "--index-info"], { env, input });
    const tree = await storage.git.text(["write-tree"], { env });
    rmSync(env.GIT_INDEX_FILE);
    return storage.git.commitTree(tree, older.slice(low, low + 1), "Restore what was left whole\n");
  }

  async #save(owner: string, files: Map<string, string>, kept: Map<string, string>): Promise<void> {
    const dropped = [...files].filter(([path, id]) => kept.get(path) !== id);
    const contents = await this.storage.git.read(dropped.map(([, id]) => id));
    mkdirSync(this.folder, { recursive: true });
    for (const [index, [path]] of dropped.entries())
      writeInside(this.folder, `${owner}/${path}`, contents[index] ?? null);
  }

  /** A damaged commit can have no backup ref, and it may be a person's, so what can be read of its changes is saved. */
  async #saveChanges(name: string, from: string, to: string | null): Promise<void> {
    const [left, kept] = [await this.#versionAt(from), to ? await this.#versionAt(to) : null];
    if (left) await this.#save(name, left.files, kept?.files ?? new Map());
  }

  /** Moves the refs to `wanted` in one transaction, unless one has moved since it was read. Each intact commit that a ref leaves gets a backup ref. */
  async #move(owner: string, refs: Refs, wanted: Refs, base?: string): Promise<void> {
    const { storage } = this;
    const moves = [...wanted].filter(([ref, to]) => to === null || to !== refs.get(ref));
    const commands = moves.map(([ref, to]) =>
      `${to ? `update ${ref} ${to}` : `delete ${ref}`} ${refs.get(ref) ?? ""}`.trim(),
    );
    mkdirSync(this.folder, { recursive: true });
    for (const [ref, to] of moves) {
      const from = refs.get(ref) ?? null;
      appendFileSync(join(this.folder, "refs.txt"), `${ref} ${from ?? "unreadable"} ${to ?? "deleted"}\n`);
      const name = ref.replace(/^.*?loopwright\//, "");
      if (await storage.isWhole([from], base)) commands.push(`update refs/loopwright/${this.#name}/${name} ${from}`);
      else if (from && ref === branchRef(experimentBranch(owner))) await this.#saveChanges(name, from, to);
      if (
        from &&
        ref.startsWith(branchRef("")) &&
        (await storage.git.text(["for-each-ref", "--format=%(worktreepath)", ref]))
      )
        throw new InputError(`${ref} is checked out, so it cannot be moved. Run "git checkout --detach" first.`);
    }
    for (const path of storage.locksOf(owner)) this.setAside(path);
    // Git refuses to replace a ref that it cannot read.
    for (const [ref, sha] of refs) if (sha === null) this.setAside(ref);
    // It may name a damaged commit. It holds no record, and the next lease writes it again.
    this.setAside(LAST_LEASE_REF);
    await storage.lines(["update-ref", "--stdin"], [...commands, `delete ${LAST_LEASE_REF}`]);
    // The reflogs are checked last, since moving a ref adds its old commit to its log.
    for (const ref of refs.keys()) {
      const logged = storage.logged(ref);
      if (logged.length > 0 && !(await storage.isWhole(logged, base))) this.setAside(`logs/${ref}`);
    }
  }
}
