import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { Secrets } from "../../src/engine/base/text/secrets.ts";
import { Shelf } from "../../src/engine/checkout/shelf.ts";
import { layOut } from "../../src/engine/job/evidence.ts";
import { Ledger } from "../../src/engine/ledger/ledger.ts";

/** Fetches a task as a runner does, into a partial store in `cacheDir`, and lays out the earlier rounds' files. */
export async function layOutFetched(gitDir: string, env: Record<string, string>, id: string, cacheDir: string) {
  execFileSync("git", ["--git-dir", gitDir, "config", "uploadpack.allowFilter", "true"], { env });
  const ledger = new Ledger({ url: `file://${gitDir}`, env, cacheDir }, id);
  const task = await ledger.refresh();
  const history = await ledger.commit.history(task.progress.rounds);
  const packs = () => readdirSync(join(ledger.git.dir, "objects/pack")).filter((name) => name.endsWith(".pack")).length;
  const before = packs();
  const dir = join(cacheDir, "rounds", id);
  const checkout = { shelf: () => new Shelf(dir, true), secrets: new Secrets([]), writeNotes() {} };
  const startedMs = performance.now();
  await layOut({ task, history, stored: ledger.commit, checkout }, { notes: {} });
  const ms = performance.now() - startedMs;
  const rounds = readdirSync(dir)
    .map(Number)
    .sort((a, b) => a - b);
  // Each transfer into a partial store leaves one pack.
  return { dir, ms, rounds, transfers: packs() - before };
}
