import { BUDGETS, type BudgetName } from "./budget.ts";

// The reasons for a stop that code reads back. Ledgers hold them as words, so their wording is part of the stored format.

type Reason = string | null | undefined;

export const SOLVED = "all checks pass";
export const TARGET_REACHED = "target reached";
export const budgetSpent = (name: BudgetName): string => `${name} budget spent`;
export const labelRemoved = (label: string): string => `the ${label} label was removed`;
export const ISSUE_CLOSED = "issue closed";
export const pullEnded = (how: "closed" | "merged"): string => `pull request ${how}`;

/** A caveat may follow the words. */
export const reachedTarget = (reason: Reason): boolean => reason?.startsWith(TARGET_REACHED) ?? false;

export const wasClosed = (reason: Reason): boolean =>
  [ISSUE_CLOSED, pullEnded("closed"), pullEnded("merged")].includes(reason ?? "");

/** The budget that ran out, if that is the reason. */
export const budgetIn = (reason: Reason): (typeof BUDGETS)[number] | undefined =>
  BUDGETS.find(({ name }) => reason === budgetSpent(name));
