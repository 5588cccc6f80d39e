import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Remote } from "../base/git/remote.ts";
import { FetchedStore, InPlaceStore } from "./fetched-store.ts";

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
  Partial<Pick<FetchedStore, "knownTip">>;

export function storeAt(remote: Remote, name: string): LedgerStore {
  const { url } = remote;
  // Git must not run in another user's repository, whose configuration could name a program.
  const isOwn = url.startsWith("/") && existsSync(join(url, "objects")) && statSync(url).uid === process.getuid?.();
  return isOwn ? new InPlaceStore(remote, `${name}.drafts`) : new FetchedStore(remote, name);
}

export interface LedgerRemote extends Remote {
  /** Takes the place of git and the network, as in the simulation. */
  store?: LedgerStore;
}

export const openStore = (remote: LedgerRemote, name: string): LedgerStore => remote.store ?? storeAt(remote, name);
