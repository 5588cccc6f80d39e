export const LEDGER_PREFIX = "refs/heads/loopwright/ledger/";
/** Git keeps branches as files, so no branch can have the name of one of these folders of ours. */
export const BRANCH_FOLDERS = ["loopwright", "loopwright/ledger"];

/** The commit that last reserved a part of the limits that tasks share. It jumps, so it is kept out of the refs that people fetch. */
export const LAST_LEASE_REF = "refs/loopwright-leases/last";
export const MEMORY_BRANCH = "loopwright/memory";
/** On the memory's branch: what the dream has spent or reserved on its latest day. */
export const DREAM_USE_FILE = "spent.json";

export const isTaskId = (id: string): boolean => /^(local-)?[1-9]\d{0,9}$/.test(id);
export const ledgerBranch = (task: string): string => `loopwright/ledger/${task}`;
export const experimentBranch = (task: string): string => `loopwright/task-${task}`;
export const branchRef = (branch: string): string => `refs/heads/${branch}`;
export const candidateRef = (task: string, round: number | string): string => `refs/loopwright/${task}/${round}`;

/** The task that a branch of this name belongs to, if it is an experiment branch of an issue. */
export const taskOfBranch = (branch: string): string | undefined => /^loopwright\/task-(\d+)$/.exec(branch)?.[1];

export const runSetFolder = (round: number): string => `run-sets/run-${String(round).padStart(3, "0")}`;
export const CLAIM_FOLDER = "claim";
/** The folder for the measurement of the branch's tip that follows `baselines` earlier ones. */
export const baselineFolder = ({ baselines }: { baselines: number }): string =>
  baselines === 0 ? "run-sets/baseline" : `run-sets/baseline-${baselines + 1}`;
export const revertFolder = ({ order, round }: { order: number; round: number }): string =>
  `reverts/${order}-round-${round}`;
/** `number` counts the results that have been ablated. */
export const ablationFolder = (number: number): string => `ablations/${String(number).padStart(3, "0")}`;
export const shortSha = (sha: string): string => sha.slice(0, 7);

/** In the scratch copy: the whole of what the brief may have to shorten. */
export const NOTES_FOLDER = ".git/loopwright";
/** In the scratch copy: a folder for each earlier round. */
export const ROUNDS_FOLDER = `${NOTES_FOLDER}/rounds`;
/** In NOTES_FOLDER: a row for each round. */
export const HISTORY_FILE = "history.tsv";
/** In a round's folder of the ledger: its change. */
export const DIFF_FILE = "diff.patch";
/** At the root of the ledger: what the agent has written for later rounds. */
export const NOTEBOOK_FILE = "notebook.md";

export const draftFolder = (attempt: number): string => `drafts/${String(attempt).padStart(3, "0")}`;
