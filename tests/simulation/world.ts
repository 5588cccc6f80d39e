import { issuesToPoll } from "../../src/app/poll.ts";
import { reconcile } from "../../src/app/reconcile.ts";
import { STATE_FILE } from "../../src/engine/ledger/layout.ts";
import { branchRef, ledgerBranch } from "../../src/engine/records/refs.ts";
import type { TaskState } from "../../src/engine/state/state.ts";
import { Actions } from "./actions.ts";
import { Actor } from "./actor.ts";
import { Cluster } from "./cluster.ts";
import { MemoryGit } from "./git.ts";
import { GitHub, ISSUE } from "./github.ts";
import { WORKFLOW_BOT } from "./octokit.ts";
import { People } from "./people.ts";
import { MINUTE, Scheduler, SECOND } from "./scheduler.ts";

/** How likely each is where it can happen. A schedule turns some off and others up, so that none hides the rest. */
export const FAULTS = {
  "lost event": 0.2,
  "repeated event": 0.2,
  "late event": 0.15,
  crash: 0.008,
  "slow request": 0.02,
  "api 5xx before": 0.015,
  "api 5xx after": 0.08,
  "git 5xx before": 0.02,
  "git 5xx after": 0.08,
  "rate limit": 0.004,
  "near the limit": 0.01,
  "expired token": 0.003,
  "runner dies at work": 0.06,
  "runner dies with a result": 0.1,
  "job cancelled": 0.04,
  "no recovery job": 0.25,
};
export type FaultName = keyof typeof FAULTS;

export interface Violation {
  invariant: string;
  detail: string;
}

/** One repository, and all who act on it. People act only on its first issue. */
export class World {
  readonly time: Scheduler;
  readonly git: MemoryGit;
  readonly github: GitHub;
  readonly actions: Actions;
  readonly people: People;
  cluster = new Cluster(this, false);
  /** Every commit that an evaluation ran on. */
  readonly measured = new Set<string>();
  /** The content of each tree, and the runs that executors were given. */
  readonly trees = new Map<string, string>();
  readonly submitted = [];
  readonly violations: Violation[] = [];
  /** How often each fault, and each other notable thing, happened. */
  readonly tally: Record<string, number> = {};
  /** For each pushed commit of the ledger, when its author had last begun to read the issue. */
  readonly lookedMsOf = new Map<string, number>();
  readonly downUntilMs = { api: 0, git: 0 };
  limitedUntilMs = 0;
  #nearLimitUntilMs = 0;
  /** When the faults ended. */
  calmMs = Number.POSITIVE_INFINITY;
  /** Processes that run, or are about to. */
  busy = 0;
  /** For an invariant that must hold at every moment. */
  afterPush = () => {};
  readonly #rates: Record<string, number> = {};
  readonly #controllerLogin: string;
  #actors = 0;

  /** `configure` gives keys that replace those of the usual configuration. */
  constructor(seed: number, dir: string, configure: (time: Scheduler) => object = () => ({}), arePaid = seed % 8 >= 4) {
    const time = new Scheduler(seed);
    this.time = time;
    this.git = new MemoryGit(time);
    this.github = new GitHub(time, time.pick([2, 3, 100]));
    const lanes = time.pick([1, 1, 2, 3, 4]);
    this.actions = new Actions(this, dir, lanes === 1 ? time.pick([1, 1, 2]) : time.between(1, 4), arePaid);
    this.people = new People(this);
    this.#controllerLogin = time.pick([WORKFLOW_BOT, "loopwright[bot]"]);
    for (const [name, rate] of Object.entries(FAULTS)) this.#rates[name] = rate * time.pick([0, 0.5, 1, 3]);
    const config = {
      agent: { driver: "claude" },
      evaluations: {
        default: { edit: ["value.txt"], run: "sh eval.sh", metric: "loss", direction: "minimize", noise: "none" },
      },
      budget: {
        rounds: time.between(2, 3 + lanes),
        usd: time.pick(lanes === 1 ? [2.5, 4, 20] : [6, 20, 20]),
        ceiling: { rounds: 8, usd: 20 },
      },
      lanes,
      memory: { enabled: false },
      ...configure(time),
    };
    this.git.refs.set(
      branchRef("main"),
      this.git.add([], { ".github/loopwright.yml": JSON.stringify(config) }, "First"),
    );
  }

  get stormy(): boolean {
    return this.time.nowMs < this.calmMs;
  }

  get ledgerTip(): string | undefined {
    return this.git.refs.get(branchRef(ledgerBranch(String(ISSUE))));
  }

  /** The stored state, as a person would see it now. */
  get task(): TaskState | null {
    return this.stateOf(ISSUE);
  }

  stateOf(issue: number): TaskState | null {
    const tip = this.git.refs.get(branchRef(ledgerBranch(String(issue))));
    return tip ? JSON.parse(String(this.git.file(tip, STATE_FILE))) : null;
  }

  count(what: string): void {
    this.tally[what] = (this.tally[what] ?? 0) + 1;
  }

  violate(invariant: string, detail: string): void {
    this.time.note("VIOLATION", `${invariant}: ${detail}`);
    this.violations.push({ invariant, detail });
  }

  strikes(fault: FaultName, whom: string, weight = 1): boolean {
    if (!this.stormy || !this.time.chance(this.#rates[fault] * weight)) return false;
    this.count(fault);
    this.time.note(whom, `! ${fault}`);
    return true;
  }

  isNearLimit(): boolean {
    const { time } = this;
    if (this.strikes("near the limit", "github"))
      this.#nearLimitUntilMs = time.nowMs + time.between(MINUTE, 20 * MINUTE);
    return this.stormy && time.nowMs < this.#nearLimitUntilMs;
  }

  /** Called before each request. Things that happened at random times would seldom fall between two requests. */
  stir(): void {
    if (this.stormy && this.time.chance(0.025)) this.people.act();
    if (this.stormy && this.time.chance(0.003)) void this.sweep();
  }

  /** A webhook, or a workflow's trigger. Nothing keeps two controllers apart. */
  announce(issue = ISSUE): void {
    const { time } = this;
    if (this.strikes("lost event", "github")) return;
    for (let copies = this.strikes("repeated event", "github") ? 2 : 1; copies > 0; copies--) {
      const delayMs = time.between(0, this.strikes("late event", "github") ? 5 * MINUTE : 2 * SECOND);
      const actor = this.#controller("control");
      void actor.run(() => actor.pass(delayMs).then(() => reconcile(actor.open(), issue)));
    }
  }

  async sweep(): Promise<void> {
    const actor = this.#controller("sweep");
    await actor.run(async () => {
      const repository = actor.open();
      for (const issue of await issuesToPoll(repository)) await reconcile(repository, issue);
    });
  }

  #controller(role: string): Actor {
    return new Actor(this, `${role}-${++this.#actors}`, this.#controllerLogin);
  }
}
