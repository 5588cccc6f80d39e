import { expect, test } from "vitest";
import { summarise } from "../../../src/engine/records/records.ts";
import { addHistoryTools } from "../../../src/engine/work/tools/history-tools.ts";
import { baseline, round, started, stateOf } from "../../support/records.ts";

test("paging through the history misses no round that ended out of order", async () => {
  const rounds = [4, 3, 1, 2].map((number) => round(number));
  const task = stateOf(started({ lanes: 4 }), baseline(), ...rounds);
  const tools = new Map();
  addHistoryTools({ registerTool: (name, _, call) => tools.set(name, call) }, async () => ({
    task,
    stored: { history: async () => rounds.map(summarise) },
  }));
  const page = async (before?: number) =>
    (await tools.get("read_history")({ before, limit: 2 })).structuredContent.rounds.map(({ number }) => number);
  expect([await page(), await page(3)]).toEqual([
    [4, 3],
    [2, 1],
  ]);
});
