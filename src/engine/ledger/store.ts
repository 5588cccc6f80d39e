import { setTimeout as sleep } from "node:timers/promises";
import type { Remote } from "../base/git/remote.ts";
import { FetchedStore } from "./fetched-store.ts";
import { localStore } from "./local-store.ts";

export const MAX_PUSH_ATTEMPTS = 30;
/** After a lost race, so that the losers do not meet again. */
export const backOff = (attempt: number): Promise<void> => sleep(Math.random() * 50 * Math.min(attempt, 30));

export interface LedgerTip {
  task: string;
  sha: string;
  writtenMs: number;
}

/** All that a ledger or the memory needs of git and of the network. */
export type LedgerStore = Pick<
  FetchedStore,
  "git" | "fetch" | "fetchLedgers" | "tipOf" | "commit" | "push" | "locked"
> &
  Partial<Pick<FetchedStore, "inTurn" | "knownTip">>;

export function storeAt(remote: Remote, name: string): LedgerStore {
  const fetched = new FetchedStore(remote, name);
  return localStore(fetched) ?? fetched;
}

export const openStore = (remote: Remote, name: string): LedgerStore => remote.store ?? storeAt(remote, name);
