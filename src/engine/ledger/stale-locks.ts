import { readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { locksUnder } from "../base/git/cache.ts";
import { awakeMs } from "../base/system/clock.ts";
import { withLock } from "../base/system/lock.ts";
import { branchRef, LAST_LEASE_REF, ledgerBranch } from "../records/refs.ts";

/** Git holds a ref's lock for milliseconds. */
const STALE_MS = 10_000;
/** After a suspend or a jump of the clock a live lock looks old too, so even an old one is watched for this long. */
const WATCH_MS = 1000;
const OUR_REFS = ["refs/heads/loopwright", "refs/loopwright", dirname(LAST_LEASE_REF)];
const FOLLOWS_LEDGER = /^refs\/(?:heads\/loopwright\/task-([\w-]+)|loopwright\/([\w-]+)\/[^/]+)\.lock$/;

/**
 * Completes or undoes a push to a local repository that was killed. Git writes each new value to `<ref>.lock` and then
 * renames the files one by one, the ledger's first. So a push happened if, and only if, the ledger's lock is gone.
 */
export async function settleKilledPush(gitDir: string): Promise<void> {
  const find = () => OUR_REFS.flatMap((folder) => locksUnder(gitDir, folder));
  if (find().length === 0) return;
  const ageMs = (lock: string) =>
    Math.abs(Date.now() - (statSync(join(gitDir, lock), { throwIfNoEntry: false })?.mtimeMs ?? Date.now()));
  await withLock(join(gitDir, "loopwright", "stale-locks"), async () => {
    let locks = find();
    const watchedMs = awakeMs() + WATCH_MS;
    for (; locks.some((lock) => awakeMs() < watchedMs || ageMs(lock) < STALE_MS); locks = find()) await sleep(50);
    // The ledger's lock goes last, in case we are killed too.
    for (const lock of locks) {
      const task = FOLLOWS_LEDGER.exec(lock)?.slice(1).find(Boolean);
      if (!task) continue;
      const file = join(gitDir, lock);
      const happened = !locks.includes(`${branchRef(ledgerBranch(task))}.lock`);
      if (happened && /^[0-9a-f]{40,64}\n$/.test(readFileSync(file, "utf8")))
        renameSync(file, file.replace(/\.lock$/, ""));
      else rmSync(file, { force: true });
    }
    for (const lock of locks.filter((each) => !FOLLOWS_LEDGER.test(each))) rmSync(join(gitDir, lock), { force: true });
  });
}
