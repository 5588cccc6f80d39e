import { InputError } from "../../engine/base/errors.ts";
import { plural } from "../../engine/base/text/text.ts";
import { NewerLedgerError } from "../../engine/ledger/layout.ts";
import { MEMORY, type Refs, RUN_FIX, Storage } from "../../engine/local/damage.ts";
import { takeDriverLock } from "../../engine/local/driver.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import { Restoration } from "../../engine/local/restore.ts";
import { INBOX_FILE, PUBLIC_FILES } from "../../engine/memory/pure/pages/files.ts";
import { blocker, type Finding, ok, warning } from "../../engine/setup/doctor/pure/finding.ts";
import type { Repaired } from "../../engine/setup/doctor/repair.ts";

const AREA = "ledger";

const nameOf = (owner: string): string => (owner === MEMORY ? "the memory" : `task ${owner}`);

export async function storageFindings(repo: LocalRepository): Promise<Finding[]> {
  const storage = new Storage(repo);
  const findings: Finding[] = [];
  const unreadable = storage.unreadableObjects().length;
  if (unreadable > 0) findings.push(blocker(AREA, `Git cannot read ${plural(unreadable, "object")}.`, RUN_FIX));
  const owners = await storage.refsByOwner();
  for (const [owner, refs] of owners) {
    try {
      if (await storage.isDamaged(owner, refs))
        findings.push(blocker(AREA, `The record of ${nameOf(owner)} is damaged.`, RUN_FIX));
    } catch (error) {
      if (!(error instanceof NewerLedgerError)) throw error;
      findings.push(warning(AREA, `Task ${owner}: ${error.message}`));
    }
  }
  return findings.length === 0 && owners.size > 0 ? [ok(AREA, "The local tasks and memory are whole.")] : findings;
}

export async function repairStorage(repo: LocalRepository): Promise<Repaired[]> {
  const storage = new Storage(repo);
  const restoration = new Restoration(storage);
  const repairs: Repaired[] = [];
  const report = (title: string, outcome: Repaired["outcome"], detail: string) =>
    repairs.push({ title, action: "restore", commands: [], outcome, detail });

  const unreadable = storage.unreadableObjects();
  for (const path of unreadable) restoration.setAside(path);
  if (unreadable.length > 0)
    report(`Set aside ${plural(unreadable.length, "unreadable object")}`, "done", `See ${restoration.folder}.`);

  for (const [owner, refs] of await storage.refsByOwner()) {
    const title = `Restore ${nameOf(owner)}`;
    try {
      if (!(await storage.isDamaged(owner, refs))) continue;
      const unlock = await takeDriverLock(repo, owner);
      const left = await restore(restoration, owner, refs).finally(unlock);
      report(title, "done", `${left ?? "Nothing of it was whole"}. What was set aside is in ${restoration.folder}.`);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      // A ledger from a newer version is not damaged, and `storageFindings` warns of it.
      if (!(error instanceof NewerLedgerError)) report(title, "failed", error.message);
    }
  }
  const isRepaired = repairs.length > 0 && repairs.every(({ outcome }) => outcome === "done");
  if (isRepaired && (await storage.git.run(["fsck", "--connectivity-only", "--no-dangling"])).code !== 0)
    report("Check your own commits", "failed", 'They lack objects too. Fetch or restore what "git fsck" names.');
  return repairs;
}

/** Describes what was restored. Null if nothing could be. */
async function restore(restoration: Restoration, owner: string, refs: Refs): Promise<string | null> {
  if (owner === MEMORY)
    return (await restoration.restoreMemory(refs, [...PUBLIC_FILES, INBOX_FILE]))
      ? "It is at its last whole change"
      : null;
  const rounds = (await restoration.restoreTask(owner, refs))?.records.filter(({ type }) => type === "round");
  return rounds ? `It has ${plural(rounds.length, "round")}, and "loopwright resume --task ${owner}" goes on` : null;
}
