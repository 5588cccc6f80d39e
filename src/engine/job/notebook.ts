import { lstatSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import type { Git } from "../base/git/git.ts";
import { LIMITS } from "../base/limits.ts";
import type { Checkpoint } from "../base/system/checkpoint.ts";
import { emptyFolder, readInside, remove, writeInside } from "../base/system/disk.ts";
import type { Secrets } from "../base/text/secrets.ts";
import { byteLength, formatBytes, tail, visible } from "../base/text/text.ts";
import type { LedgerCommit } from "../ledger/layout.ts";
import { NOTEBOOK_FILE } from "../records/refs.ts";

const STEP = "notebook";
const OVERFLOWED = `(The notebook passed its ${LIMITS.notebookBytes} bytes, so its first lines were dropped. Shorten it, and delete this line.)\n`;
const UNREADABLE = `(A round left a link, a folder or over ${formatBytes(LIMITS.diffFileBytes)} in the notebook's place, so what it wrote was not kept.)\n`;

/** The notebook as a job found it, and as its agent left it. */
export const notebookEditSchema = z.object({ before: z.string(), after: z.string() });
export type NotebookEdit = z.infer<typeof notebookEditSchema>;

/** One job's copy of the file that the agent keeps from round to round. */
export class Notebook {
  #stored: Promise<string | null> | undefined;

  constructor(
    private readonly checkpoint: Checkpoint,
    private readonly ledger: LedgerCommit,
    private readonly secrets: Secrets,
  ) {}

  async text(): Promise<string> {
    return (await this.#held()).after;
  }

  /** Undefined if the agent has changed nothing. */
  get edit(): NotebookEdit | undefined {
    const held = this.checkpoint.find(STEP, notebookEditSchema);
    return held && held.after !== held.before ? held : undefined;
  }

  /**
   * Gives `turn` the folder that holds the file, and keeps what a finished turn leaves there. Like half-made edits, what an
   * unfinished turn wrote counts only for a turn that `resumes` its conversation.
   */
  async during<Result extends { kind: string }>(
    resumes: boolean,
    turn: (folder: string) => Promise<Result>,
  ): Promise<Result> {
    const folder = join(this.checkpoint.dir, STEP);
    const isBegun = this.checkpoint.find(STEP, notebookEditSchema) !== null;
    // Another lane may change the ledger's notebook before this turn is resumed, and the merge needs the one it began with.
    const held = await this.checkpoint.once(STEP, notebookEditSchema, () => this.#held());
    if (!(resumes && isBegun && this.#read(folder))) {
      emptyFolder(folder);
      writeInside(folder, NOTEBOOK_FILE, held.after);
    }

    const result = await turn(folder);
    if (result.kind === "failed" || !lstatSync(join(folder, NOTEBOOK_FILE), { throwIfNoEntry: false })) return result;
    const written = this.#read(folder) ?? held.after.replace(UNREADABLE, "") + UNREADABLE;
    // Invisible characters could hide a secret from the first masking.
    const after = written === held.after ? written : bounded(this.secrets.mask(visible(this.secrets.mask(written))));
    if (after !== held.after) this.checkpoint.put(STEP, { before: held.before, after });
    return result;
  }

  async #held(): Promise<NotebookEdit> {
    const held = this.checkpoint.find(STEP, notebookEditSchema);
    if (held) return held;
    this.#stored ??= this.ledger.file(NOTEBOOK_FILE);
    const text = (await this.#stored) ?? "";
    return { before: text, after: text };
  }

  #read(folder: string): string | undefined {
    return readInside(folder, NOTEBOOK_FILE, LIMITS.diffFileBytes)?.content.toString();
  }
}

/** Agents add at the end, so the end is what stays. The last line is ended, so that two lanes' additions stay apart. */
function bounded(written: string): string {
  const text = written.trim() === "" ? "" : written.replace(/(?<!\n)$/, "\n");
  if (byteLength(text) <= LIMITS.notebookBytes) return text;
  return OVERFLOWED + tail(text, LIMITS.notebookBytes - byteLength(OVERFLOWED)).replace(/^.*\n(?!$)/, "");
}

/** The ledger's notebook with a job's edit. Where another lane has changed the same lines meanwhile, both versions stay. */
export async function mergedNotebook(git: Git, ledger: LedgerCommit, { before, after }: NotebookEdit): Promise<string> {
  const now = (await ledger.file(NOTEBOOK_FILE)) ?? "";
  if (now === before) return after;
  const dir = mkdtempSync(join(tmpdir(), "loopwright-notebook-"));
  try {
    const files = Object.entries({ now, before, after }).map(([name, text]) => {
      writeFileSync(join(dir, name), text);
      return join(dir, name);
    });
    return bounded(String(await git.bytes(["merge-file", "--stdout", "--union", ...files])));
  } finally {
    remove(dir);
  }
}
