import { join } from "node:path";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { isLocked, tryLock, withLock } from "../../../src/engine/base/system/lock.ts";
import { scratchDir } from "../../support/project.ts";

test("a lock has one holder at a time, and those who ask about it are no holders", async () => {
  const path = join(scratchDir(), "new", "thing");
  expect(await isLocked(path)).toBe(false);
  const unlock = await tryLock(path);
  expect([await tryLock(path), await isLocked(path)]).toEqual([null, true]);
  await unlock?.();
  expect(await Promise.all(Array.from({ length: 8 }, () => isLocked(path)))).not.toContain(true);
});

test("waiters take turns, and one that is aborted leaves no lock behind", async () => {
  const path = join(scratchDir(), "thing");
  const unlock = await tryLock(path);
  const abort = new AbortController();
  const aborted = withLock(path, async () => "ran", abort.signal);
  let count = 0;
  const add = async () => {
    const before = count;
    await isLocked(path);
    await yieldTurn();
    count = before + 1;
  };
  const waiters = Array.from({ length: 8 }, () => withLock(path, add));
  abort.abort();
  await expect(aborted).rejects.toThrow("aborted");
  await unlock?.();
  await Promise.all(waiters);
  expect([count, await isLocked(path)]).toEqual([8, false]);
});
