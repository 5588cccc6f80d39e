import { isUtf8 } from "node:buffer";
import { InputError } from "../../base/errors.ts";
import type { Remote } from "../../base/git/git.ts";
import { PushRefused } from "../../base/git/refusal.ts";
import { LIMITS } from "../../base/limits.ts";
import { decodeText } from "../../base/text/formats.ts";
import { byteLength, checkSize } from "../../base/text/text.ts";
import type { Files } from "../../ledger/layout.ts";
import { isOvertaken } from "../../ledger/others.ts";
import { backOff, type LedgerStore, MAX_PUSH_ATTEMPTS, storeAt } from "../../ledger/store.ts";
import { branchRef, MEMORY_BRANCH } from "../../records/refs.ts";
import { HOW_TO_UNDO } from "../pure/dream/report.ts";
import { type Change, changeSchema, type Draft } from "../pure/entries/draft.ts";
import { renderArchived, renderChange } from "../pure/entries/render.ts";
import { INBOX_FILE, MemoryFiles, PAGES, PUBLIC_FILES, parseVersioned, versioned } from "../pure/pages/files.ts";

const AUDIT_FILE = "AUDIT_LOG.md";
const AUDIT_HEAD = `# Audit log\n\n${HOW_TO_UNDO} Older logs are in \`ARCHIVE/\`.\n`;
const AUDIT_BYTES = 200_000;
const REF = branchRef(MEMORY_BRANCH);

const padded = (value: number, digits: number): string => String(value).padStart(digits, "0");
const changeFile = (number: number): string =>
  `ARCHIVE/changes/${padded(Math.floor(number / 100), 4)}/${padded(number, 6)}.json`;

/** Refuses a file that is too large or not UTF-8, since writing it back would damage it. */
export function decodeFile(path: string, bytes: Buffer): string {
  if (Object.values(PAGES).includes(path))
    checkSize(`The memory's ${path}`, bytes.length, LIMITS.memoryPageBytes, "Shorten it.");
  else if (path.endsWith(".json"))
    checkSize(
      `The memory's ${path}`,
      bytes.length,
      LIMITS.memoryDataBytes,
      `Restore it from the history of ${MEMORY_BRANCH}.`,
    );
  const text = decodeText(bytes);
  if (text.includes("\uFFFD") && !isUtf8(bytes))
    throw new InputError(`The memory's ${path} is not UTF-8. Save it as UTF-8.`);
  return text;
}

/** A repository's memory, on its branch. */
export class MemoryBranch {
  readonly store: LedgerStore;
  /** The commit last fetched or pushed. Null if there is no memory yet. */
  tip: string | null = null;

  constructor(readonly remote: Remote) {
    this.store = storeAt(remote, "memory");
  }

  /** The newest memory, for reading. Without the inbox it is all that a brief may see. */
  async read(at: string, { inbox }: { inbox: boolean }): Promise<Draft> {
    return (await this.#open(at, inbox)).draft;
  }

  /**
   * Commits what `edit` does to the newest memory, in one push. If somebody else pushed first, `edit` runs again on
   * their version.
   */
  async update<Result>(at: string, subject: string, edit: (draft: Draft) => Result | Promise<Result>): Promise<Result> {
    for (let attempt = 0; attempt < MAX_PUSH_ATTEMPTS; attempt++) {
      const memory = await this.#open(at, true);
      const result = await edit(memory.draft);
      const files = { ...memory.changed(), ...(await this.#audit(memory.draft)), ...memory.draft.attachments };
      if (Object.keys(files).length === 0 || (await this.push(files, subject))) return result;
      await backOff(attempt);
    }
    throw new Error(`The memory changed under ${MAX_PUSH_ATTEMPTS} pushes in a row.`);
  }

  async refresh(): Promise<string | null> {
    this.tip = await this.store.fetch(REF);
    return this.tip;
  }

  async change(number: number): Promise<Change | null> {
    const path = changeFile(number);
    const text = await this.file(path);
    return text === undefined ? null : parseVersioned(path, text, changeSchema);
  }

  async file(path: string): Promise<string | undefined> {
    return (await this.#files([path]))[path];
  }

  async #open(at: string, inbox: boolean): Promise<MemoryFiles> {
    await this.refresh();
    return new MemoryFiles(await this.#files(inbox ? [...PUBLIC_FILES, INBOX_FILE] : PUBLIC_FILES), at);
  }

  async #files(paths: string[]): Promise<Record<string, string | undefined>> {
    const contents = this.tip ? await this.store.git.read(paths.map((path) => `${this.tip}:${path}`)) : [];
    return Object.fromEntries(
      paths.map((path, at) => [path, contents[at] ? decodeFile(path, contents[at]) : undefined]),
    );
  }

  /** The log, the archive, and each change in full. */
  async #audit({ changes, today }: Draft): Promise<Files> {
    const [first] = changes;
    if (!first) return {};
    const files: Files = Object.fromEntries(changes.map((change) => [changeFile(change.number), versioned(change)]));
    let log = (await this.file(AUDIT_FILE)) ?? AUDIT_HEAD;
    if (byteLength(log) > AUDIT_BYTES) {
      files[`ARCHIVE/audit-before-${padded(first.number, 6)}.md`] = log;
      log = AUDIT_HEAD;
    }
    files[AUDIT_FILE] = log + changes.map(renderChange).join("");

    const month = today.slice(0, 7);
    const path = `ARCHIVE/${month}.md`;
    const archived = changes.map(renderArchived).join("");
    if (archived) files[path] = ((await this.file(path)) ?? `# Archived in ${month}\n`) + archived;
    return files;
  }

  /** Writes `files` over the tip. False if somebody else pushed first, or reserved anything after `lastLease`. */
  push(files: Files, subject: string, lastLease?: string): Promise<boolean> {
    return this.store.locked(async () => {
      const sha = await this.store.commit(this.tip, files, subject);
      const refusal = await this.store.push([`${sha}:${REF}`], { lastLease });
      const tip = refusal === null ? sha : await this.store.tipOf(REF);
      if (refusal === null || tip === sha) this.tip = sha;
      else if (tip !== this.tip || (await isOvertaken(this.store, lastLease))) return false;
      else if (/currently checked out/.test(refusal))
        throw new InputError(
          `${MEMORY_BRANCH} is checked out, so it cannot be moved. Commit your edits, then check out another branch.`,
        );
      else throw new PushRefused(refusal);
      return true;
    });
  }
}
