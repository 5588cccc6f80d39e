import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { Devices } from "../../../src/engine/evaluation/devices/devices.ts";
import { takeDevices } from "../../../src/engine/evaluation/devices/queue.ts";
import { LocalExecutor } from "../../../src/engine/evaluation/local/local-executor.ts";
import { demandOf } from "../../../src/engine/evaluation/pure/devices.ts";
import { parseCards } from "../../../src/engine/evaluation/pure/nvidia.ts";
import { NVIDIA, uuidOf } from "../../support/nvidia.ts";

const NO_CARDS = { cards: [], fault: null };
const EIGHT = parseCards(NVIDIA.eight.cards, false);

/** Asks for devices. `queued` resolves once it has them or has had to wait. */
function ask(pool: string, keys: string, count = 1, signal = new AbortController().signal) {
  let onWait = (_?: unknown) => {};
  const waits = new Promise((resolve) => {
    onWait = resolve;
  });
  const got = takeDevices({ pool, keys: [...keys], count, signal, onWait }).then((taken) => ({
    keys: [...taken.keys()].sort().join(""),
    release: () => Promise.all([...taken.values()].map((unlock) => unlock())),
  }));
  return { got, queued: Promise.race([waits.then(() => "waits"), got.then(() => "has")]) };
}

test("waiters are served in the order in which they came, and one that gives up is passed over", async () => {
  const pool = randomUUID();
  const first = await ask(pool, "a").got;
  const served: number[] = [];
  const leaving = new AbortController();
  const all = [];
  for (let index = 0; index < 16; index++) {
    const { got, queued } = ask(pool, "a", 1, index % 5 === 0 ? leaving.signal : undefined);
    expect(await queued).toBe("waits");
    all.push(
      got.then(
        ({ release }) => served.push(index) && release(),
        () => {},
      ),
    );
  }
  leaving.abort();
  await first.release();
  await Promise.all(all);
  expect(served).toEqual([1, 2, 3, 4, 6, 7, 8, 9, 11, 12, 13, 14]);
});

test("a job that needs every card is not starved by later ones that need one", async () => {
  const pool = randomUUID();
  const [a, b] = [await ask(pool, "ab").got, await ask(pool, "ab").got];
  const large = ask(pool, "ab", 2);
  await large.queued;
  await a.release();
  const small = ask(pool, "ab");
  expect(await small.queued).toBe("waits");
  await b.release();
  const both = await large.got;
  expect(both.keys).toBe("ab");
  await both.release();
  await (await small.got).release();
});

test("a job that waits for its own card holds up nobody who sees another", async () => {
  const pool = randomUUID();
  const held = await ask(pool, "a").got;
  const waiting = ask(pool, "a");
  await waiting.queued;
  const other = ask(pool, "b");
  expect(await other.queued).toBe("has");
  await held.release();
  for (const { got } of [waiting, other]) await (await got).release();
});

test("jobs that see overlapping cards in different orders never share one, and all finish", async () => {
  const pool = randomUUID();
  const busy = new Set<string>();
  const wishes = [
    ["abcd", 3],
    ["dcb", 2],
    ["da", 2],
    ["cba", 3],
    ["b", 1],
    ["dcba", 1],
    ["dcba", 4],
  ] as const;
  await Promise.all(
    wishes.map(async ([keys, count]) => {
      for (let turn = 0; turn < 8; turn++) {
        const held = await ask(pool, keys, count).got;
        expect([held.keys.length, [...held.keys].filter((key) => busy.has(key) || !keys.includes(key))]).toEqual([
          count,
          [],
        ]);
        for (const key of held.keys) busy.add(key);
        await sleep(turn % 3);
        for (const key of held.keys) busy.delete(key);
        await held.release();
      }
    }),
  );
});

test("holds are counted, a second release does nothing, and a wait can be given up", async () => {
  const phases: string[] = [];
  const context = {
    host: { env: { LOOPWRIGHT_DEVICE_POOL: randomUUID() } },
    observer: { phase: (name) => phases.push(name) },
    signal: new AbortController().signal,
  } as never;
  const [mine, theirs] = [
    await Devices.open(context, 0, NO_CARDS, "none"),
    await Devices.open(context, 0, NO_CARDS, "none"),
  ];
  const [outer, inner] = await Promise.all([mine.hold(), mine.hold()]);
  await inner.release();
  await inner.release();
  expect(phases).toEqual([]);
  await expect(theirs.hold(AbortSignal.timeout(100))).rejects.toThrow();
  await expect.poll(() => phases).toEqual(["waiting for a CPU slot"]);
  await outer.release();
  await (await theirs.hold()).release();
});

test("of two waits of one job, the later goes on when the earlier is given up", async () => {
  const context = {
    host: { env: { LOOPWRIGHT_DEVICE_POOL: randomUUID() } },
    observer: { phase() {} },
    signal: new AbortController().signal,
  } as never;
  const theirs = await (await Devices.open(context, 0, NO_CARDS, "none")).hold();
  const mine = await Devices.open(context, 0, NO_CARDS, "none");
  const leaving = new AbortController();
  const [earlier, later] = [mine.hold(leaving.signal), mine.hold()];
  leaving.abort();
  await expect(earlier).rejects.toThrow();
  await theirs.release();
  expect((await later).names).toEqual(["CPU slot 1"]);
  await (await later).release();
});

test("a job that waits for every card because gpus is unset is told, once", async () => {
  const notices: string[] = [];
  const context = {
    host: { env: { LOOPWRIGHT_DEVICE_POOL: randomUUID() } },
    observer: { phase() {}, notice: (text) => notices.push(text) },
    signal: new AbortController().signal,
  } as never;
  const [mine, theirs] = [
    await Devices.open(context, undefined, EIGHT, "none"),
    await Devices.open(context, undefined, EIGHT, "none"),
  ];
  const hold = await mine.hold();
  for (const _ of [1, 2]) await expect(theirs.hold(AbortSignal.timeout(50))).rejects.toThrow();
  await hold.release();
  expect(notices).toEqual([expect.stringMatching(/all 8 GPUs.*"gpus: 1"/)]);
});

test("in a container, only as many runs go on at once as its own memory holds", async () => {
  const limit = vi.spyOn(process, "constrainedMemory").mockReturnValue(2 ** 29);
  onTestFinished(() => limit.mockRestore());
  const context = { host: { env: { LOOPWRIGHT_CPU_SLOTS: "8" } } };
  const checkout = { context, settings: { evaluation: { gpus: 0 } }, sandbox: { kind: "none" } } as never;
  const executor = await LocalExecutor.open(checkout, { gpus: NO_CARDS, isAllocated: false, data: undefined });
  expect(await Promise.all([undefined, 100, 1000].map((memoryMb) => executor.width(memoryMb)))).toEqual([8, 3, 1]);
});

test("what a run holds follows from gpus and the machine", () => {
  const held = (...args: Parameters<typeof demandOf>) => {
    const { count, choices } = demandOf(...args);
    return `${count} of ${choices.map(({ name }) => name).join(", ")}`;
  };
  expect(held(undefined, NO_CARDS, {})).toBe("1 of CPU slot 1");
  expect(held(0, EIGHT, { LOOPWRIGHT_CPU_SLOTS: "2" })).toBe("1 of CPU slot 1, CPU slot 2");
  expect(held(undefined, EIGHT, { CUDA_VISIBLE_DEVICES: "" })).toBe("1 of CPU slot 1");
  expect(held(undefined, EIGHT, { CUDA_VISIBLE_DEVICES: "5,2" })).toBe("2 of GPU 5, GPU 2");
  expect(held(1, EIGHT, { CUDA_VISIBLE_DEVICES: "MIG-a,MIG-b" })).toBe("1 of MIG-a, MIG-b");
  expect(demandOf(1, EIGHT, { CUDA_VISIBLE_DEVICES: "3" }).choices[0]?.key).toBe(uuidOf(3));

  const mixed = { ...EIGHT, cards: EIGHT.cards.slice(0, 3).map((card) => ({ ...card, model: `${card.index % 2}` })) };
  expect(held(1, mixed, {})).toBe("1 of GPU 0, GPU 2");
  expect(held(3, mixed, {})).toBe("3 of GPU 0, GPU 1, GPU 2");

  for (const text of ["0", "1.5", "many", "1e9"])
    expect(() => held(0, NO_CARDS, { LOOPWRIGHT_CPU_SLOTS: text })).toThrow(`LOOPWRIGHT_CPU_SLOTS is "${text}"`);
  expect(() => held(2, EIGHT, { CUDA_VISIBLE_DEVICES: `1,${uuidOf(1)}` })).toThrow("names a card twice");
});
