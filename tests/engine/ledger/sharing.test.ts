import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { remoteAt } from "../../../src/engine/base/git/git.ts";
import { parseConfig } from "../../../src/engine/config/file/parse.ts";
import { Ledger } from "../../../src/engine/ledger/ledger.ts";
import { MemoryBranch } from "../../../src/engine/memory/store/branch.ts";
import { bookDream } from "../../../src/engine/memory/store/spending.ts";
import { NO_SPEND } from "../../../src/engine/records/budget.ts";
import { decide } from "../../../src/engine/task/decide.ts";
import { makeProject, toyConfig } from "../../support/project.ts";
import { baseline, started } from "../../support/records.ts";

const DAILY = { agent: { driver: "claude" }, budget: { daily: { usd: 10 } } };

describe.each([
  ["in place", "", null],
  ["through a fetch", "file://", 1],
])("on a repository that is read %s", (_, scheme, issue) => {
  /** Each task is on a machine of its own. */
  async function setUp(config: object, count: number) {
    const { dir, root, env, git } = makeProject();
    git("config", "uploadpack.allowFilter", "true");
    const remoteOf = (name: string) => remoteAt(scheme + join(dir, ".git"), join(root, name), env);
    const ledgers = Array.from({ length: count }, (_, at) => new Ledger(remoteOf(`cache-${at}`), String(at + 1)));
    for (const ledger of ledgers)
      await ledger.append({ records: [started(config, { task: ledger.task, issue }), baseline()] });
    return { ledgers, memory: new MemoryBranch(remoteOf("dream")) };
  }

  /** Decides as if no other task wanted anything yet, as when they start in the same instant. */
  async function decision(ledger: Ledger) {
    const now = new Date().toISOString();
    const others = await ledger.others(now);
    const rivals = others.rivals.filter(({ lanes }) => lanes.leases.length > 0);
    const [effect] = decide({ now, task: ledger.state, runs: {}, github: null, others: { ...others, rivals } });
    return effect;
  }
  const leasesIn = (ledgers: Ledger[]) => ledgers.flatMap(({ state }) => state.lanes.leases);

  test.each([DAILY, { "max-lanes": 1 }])("of tasks that decide at once under %j, one gets a lease", async (config) => {
    const { ledgers } = await setUp(config, 3);
    const decisions = await Promise.all(ledgers.map(decision));
    expect(decisions.map(({ records }) => records[0].type)).toEqual(["leased", "leased", "leased"]);
    const pushed = await Promise.all(ledgers.map((ledger, at) => ledger.append(decisions[at])));
    expect(pushed.toSorted()).toEqual([false, false, true]);

    for (const ledger of ledgers.filter((_, at) => !pushed[at])) await ledger.append(await decision(ledger));
    await Promise.all(ledgers.map((ledger) => ledger.refresh()));
    expect(leasesIn(ledgers)).toHaveLength(1);
    expect(ledgers.filter(({ state }) => state.lanes.waiting)).toHaveLength(2);
  });

  test("the dream books half of what is open, voids a decision that missed that, and gives back the rest", async () => {
    const { ledgers, memory } = await setUp(DAILY, 1);
    const [ledger] = ledgers;
    const book = () => bookDream(memory, parseConfig(toyConfig(DAILY)), new Date().toISOString());
    const offered = async () => (await decision(ledger)).records[0].allowance.usd;
    const early = await decision(ledger);
    const booking = await book();
    expect([booking.share.dollar, await ledger.append(early), await offered()]).toEqual([5, false, 5]);

    await booking.settle({ ...NO_SPEND, usd: 1 });
    expect(await offered()).toBe(9);
    expect(await ledger.append(await decision(ledger))).toBe(true);
    expect(await book()).toEqual({ kind: "refused", budget: "dollar" });
  });
});
