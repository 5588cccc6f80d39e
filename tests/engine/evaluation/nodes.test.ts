import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Nodes } from "../../../src/engine/evaluation/remote/nodes.ts";
import { scratchDir } from "../../support/project.ts";

/** Each node's kind is the first letter of its name. */
function clusterOf(names: string[], out: string[] = []) {
  const listed = names.map((name) => ({ name, kind: name[0], isInService: !out.includes(name) }));
  return new Nodes(join(scratchDir(), "nodes.json"), async () => listed);
}

test("one miss keeps a run off all nodes of that kind, unless one of them has shown the right hardware", async () => {
  const nodes = clusterOf(["a1", "a2", "a3", "b1", "b2", "c1"]);
  nodes.note("a1", "new driver");
  nodes.note("a2", "old driver");
  nodes.note("b1", "other card");
  expect(await nodes.toAvoid("new driver")).toEqual(["a2", "b1", "b2"]);
  expect(await nodes.toAvoid(undefined)).toEqual([]);
});

test("a broken node is left out for half an hour, and hardware is remembered for a day", async () => {
  onTestFinished(() => void vi.useRealTimers());
  const nodes = clusterOf(["a1", "b1"]);
  nodes.note("a1", null);
  nodes.note("b1", "other card");
  const after = (minutes: number) => {
    vi.setSystemTime(Date.now() + minutes * 60_000);
    return nodes.toAvoid("card");
  };
  expect([await after(29), await after(2), await after(24 * 60)]).toEqual([["a1", "b1"], ["b1"], []]);
});

test.each([
  [["a1"], false],
  [["a1", "a2"], true],
])("with %j out of service, the hardware is gone: %s", async (out, isGone) => {
  const nodes = clusterOf(["a1", "a2", "b1"], out);
  nodes.note("a1", "card");
  expect(await nodes.areOutOfService("card")).toBe(isGone);
});
