import { Ledger } from "../ledger/ledger.ts";
import { labelAt } from "../ledger/start.ts";
import { labelledIssues } from "./github/issues.ts";
import type { Repository } from "./github/repository.ts";
import { fetchBase } from "./start.ts";

/** The issues that may need something. */
export async function issuesToSweep(repository: Repository): Promise<number[]> {
  // No task has this id, so the store only ever holds the default branch's tip.
  const store = new Ledger(repository.remote, "default-branch");
  const base = await fetchBase(repository, store);
  return base
    ? labelledIssues(repository, await labelAt(store.git, base.sha), new Date(Date.now() - 86_400_000).toISOString())
    : [];
}
