import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, renameSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { constants, deflateSync } from "node:zlib";
import type { Environment } from "../system/process.ts";
import { Coprocess, type Reply } from "./coprocess.ts";
import { AUTHOR, Git } from "./git.ts";

export interface GitObject {
  id: string;
  type: string;
  content: Buffer;
}

export interface RefUpdate {
  ref: string;
  to: string;
  /** What it must point at now, with null for nothing. Left out, anything will do. */
  from?: string | null;
}

/** Before this, `update-ref --stdin` does not answer until its input closes. */
const ANSWERS_AT_ONCE = /^git version (2\.(3[4-9]|[4-9]\d)|[3-9])/;

/** A complete SHA-1 repository on this machine, whose objects and refs are read and written without starting a git for each. */
export class Database extends Git {
  readonly #reader = new Coprocess(this, ["cat-file", "--batch"]);
  readonly #updater = new Coprocess(this, ["update-ref", "--stdin"]);
  #version: string | undefined;

  constructor(
    override readonly dir: string,
    inherited: Environment,
  ) {
    super(dir, { ...inherited, GIT_NO_REPLACE_OBJECTS: "1" });
  }

  override async read(names: string[]): Promise<(Buffer | null)[]> {
    return (await this.objects(names)).map((object) => object?.content ?? null);
  }

  /** A name may be a ref, or `<commit>:<path>`. */
  async objects(names: string[]): Promise<(GitObject | null)[]> {
    if (names.length === 0) return [];
    // A line break would be a second question, and every later answer would then belong to the one before.
    const question = names.map((name) => `${name.includes("\n") ? "0".repeat(40) : name}\n`).join("");
    const ask = () =>
      this.#reader.ask(question, async (reply) => {
        const objects: (GitObject | null)[] = [];
        for (const _ of names) objects.push(await objectIn(reply));
        return objects;
      });
    // It may have been killed while it was idle.
    return ask().catch(ask);
  }

  async idOf(name: string): Promise<string | null> {
    return (await this.objects([name]))[0]?.id ?? null;
  }

  async object(name: string): Promise<GitObject> {
    const [object] = await this.objects([name]);
    if (!object) throw new Error(`The repository ${this.dir} has no object ${name}.`);
    return object;
  }

  /** Stores a loose object as git does: whole or not at all. */
  write(type: string, content: Buffer): string {
    const stored = Buffer.concat([Buffer.from(`${type} ${content.length}\0`), content]);
    const id = createHash("sha1").update(stored).digest("hex");
    const folder = join(this.dir, "objects", id.slice(0, 2));
    const file = join(folder, id.slice(2));
    try {
      // If it is there already, this keeps `git prune` from taking it for old.
      utimesSync(file, new Date(), new Date());
    } catch {
      // `git gc` clears away what a killed process left under this prefix.
      const draft = join(folder, `tmp_obj_${randomUUID()}`);
      const packed = deflateSync(stored, { level: constants.Z_BEST_SPEED });
      try {
        writeFileSync(draft, packed, { mode: 0o444 });
      } catch {
        mkdirSync(folder, { recursive: true });
        writeFileSync(draft, packed, { mode: 0o444 });
      }
      renameSync(draft, file);
    }
    return id;
  }

  writeCommit(tree: string, parents: string[], message: string): string {
    const east = -new Date().getTimezoneOffset();
    const zone = String(Math.floor(Math.abs(east) / 60) * 100 + (Math.abs(east) % 60)).padStart(4, "0");
    const who = `${AUTHOR.name} <${AUTHOR.email}> ${Math.floor(Date.now() / 1000)} ${east < 0 ? "-" : "+"}${zone}`;
    const head = [`tree ${tree}`, ...parents.map((id) => `parent ${id}`), `author ${who}`, `committer ${who}`];
    return this.write("commit", Buffer.from(`${head.join("\n")}\n\n${message.replaceAll("\0", "")}`));
  }

  /** One transaction of git's, which renames the refs' lock files in the order given. Throws if it changed nothing. */
  async updateRefs(updates: RefUpdate[]): Promise<void> {
    const input = updates
      .map(({ ref, to, from }) => `update ${ref} ${to}${from === undefined ? "" : ` ${from ?? "0".repeat(40)}`}\n`)
      .join("");
    this.#version ??= await this.text(["--version"]);
    if (!ANSWERS_AT_ONCE.test(this.#version)) return void (await this.text(["update-ref", "--stdin"], { input }));
    await this.#updater.ask(`start\n${input}commit\n`, async (reply) => {
      while ((await reply.line()) !== "commit: ok");
    });
  }
}

async function objectIn(reply: Reply): Promise<GitObject | null> {
  const [, id, type = "", size] = /^([0-9a-f]+) (\w+) (\d+)$/.exec(await reply.line()) ?? [];
  return id ? { id, type, content: (await reply.bytes(Number(size) + 1)).subarray(0, -1) } : null;
}
