import { expect, test } from "vitest";
import { SILENT } from "../../../src/engine/base/system/host.ts";
import { Devices } from "../../../src/engine/evaluation/devices/devices.ts";
import { detectGpus, detectHardware, usersOfGpus } from "../../../src/engine/evaluation/devices/hardware.ts";
import { demandOf, showing } from "../../../src/engine/evaluation/pure/devices.ts";
import { parseCards, parseLayout } from "../../../src/engine/evaluation/pure/nvidia.ts";
import { gpuFindings } from "../../../src/engine/setup/doctor/pure/gpu.ts";
import { installNvidia, type NVIDIA, uuidOf } from "../../support/nvidia.ts";
import { scratchDir, writeFiles } from "../../support/project.ts";

/** What the first run on an idle machine sees, with no sandbox. `report` is that of `nvidia-smi -q`. */
function gpuVariables(wanted, gpus, env, report = "") {
  const demand = demandOf(wanted, gpus, env);
  return showing(demand, demand.choices.slice(0, demand.count), parseLayout(report), false).variables;
}

async function machine(name: keyof typeof NVIDIA) {
  const bin = scratchDir();
  installNvidia(bin, name);
  const env = { PATH: `${bin}:/usr/bin:/bin` };
  return { gpus: await detectGpus(env), users: await usersOfGpus(env) };
}

test("no card is no fault, and blocks only a task that needs one", async () => {
  const { gpus } = await machine("none");
  expect(gpus).toEqual({ cards: [], fault: null });
  expect(gpuFindings({ count: 0, why: null }, gpus, [], {})).toMatchObject([{ status: "note" }]);
  expect(() => gpuVariables(1, gpus, {})).toThrow("needs 1 GPU, and this machine shows 0");
});

test("one card has its index, id, memory and driver", async () => {
  const { gpus } = await machine("one");
  const model = "NVIDIA GeForce RTX 4090";
  expect(gpus.cards).toEqual([
    { index: 0, uuid: uuidOf(0), model, driver: "560.35.03", totalMib: 24564, freeMib: 23810, busyPercent: 2 },
  ]);
  expect(await detectHardware(gpus)).toMatchObject({ gpus: [model], gpuDriver: "560.35.03" });
  expect(gpuFindings({ count: 1, why: null }, gpus, [], {})).toEqual([
    { area: "gpu", status: "ok", text: `0: ${model}, 23 GiB free of 24 GiB, driver 560.35.03` },
  ]);
});

test("of eight cards, a busy one is a warning only if an evaluation could get it", async () => {
  const { gpus, users } = await machine("eight");
  expect(gpus.cards.map(({ index, uuid }) => [index, uuid])).toEqual(
    [0, 1, 2, 3, 4, 5, 6, 7].map((index) => [index, uuidOf(index)]),
  );
  const warnings = (count: number, setting?: string) =>
    gpuFindings({ count, why: null }, gpus, users, { CUDA_VISIBLE_DEVICES: setting })
      .filter(({ status }) => status !== "ok")
      .map(({ text }) => text);
  expect(warnings(2, "4,5")).toEqual([]);
  expect(warnings(1)).toEqual([
    expect.stringMatching(/^1: .* 9.4 GiB free of 80 GiB.* in use by python \(pid 48211, 70 GiB\)$/),
  ]);
  expect(gpuVariables(2, gpus, {})).toEqual({
    CUDA_VISIBLE_DEVICES: "0,1",
    CUDA_DEVICE_ORDER: "PCI_BUS_ID",
  });
  expect(gpuVariables(2, gpus, { CUDA_VISIBLE_DEVICES: "6, GPU-3f3e,0" })).toEqual({
    CUDA_VISIBLE_DEVICES: "6,3",
    CUDA_DEVICE_ORDER: "PCI_BUS_ID",
  });
  expect(gpuVariables(undefined, gpus, { CUDA_VISIBLE_DEVICES: "" })).toEqual({ CUDA_VISIBLE_DEVICES: "" });
  for (const setting of ["", "-1", "8", "9,0"])
    expect(() => gpuVariables(1, gpus, { CUDA_VISIBLE_DEVICES: setting })).toThrow(
      `shows 0. CUDA_VISIBLE_DEVICES is "${setting}"`,
    );
  expect(() => gpuVariables(9, gpus, {})).toThrow("needs 9 GPUs, and this machine shows 8");
});

test.each([
  ["unloaded", "couldn't communicate with the NVIDIA driver"],
  ["mismatch", "Driver/library version mismatch"],
] as const)("a driver that is %s is a fault in its own words, and no card", async (name, words) => {
  const { gpus } = await machine(name);
  expect(await detectHardware(gpus)).toMatchObject({ gpus: [], gpuDriver: null });
  expect(() => gpuVariables(1, gpus, {})).toThrow(new RegExp(`${words}.*reboot`));
  expect(gpuFindings({ count: 0, why: null }, gpus, [], {})).toMatchObject([{ status: "warning" }]);
});

test("beside a card that fell off the bus, the sound one is chosen by its id", async () => {
  const { gpus } = await machine("fallen");
  expect(gpuVariables(1, gpus, {}).CUDA_VISIBLE_DEVICES).toBe(uuidOf(1));
  expect(() => gpuVariables(2, gpus, {})).toThrow("Unable to determine the device handle");
});

test("beside a sliced card a number could name another lane's, so ids are used, as they are for a slice", async () => {
  const { gpus } = await machine("eight");
  const mode = (current: string) => `    MIG Mode\n        Current    : ${current}\n        Pending    : Enabled\n`;
  expect(gpuVariables(1, gpus, {}, mode("Disabled")).CUDA_VISIBLE_DEVICES).toBe("0");
  expect(gpuVariables(1, gpus, {}, mode("Enabled")).CUDA_VISIBLE_DEVICES).toBe(uuidOf(0));
  const env = { CUDA_VISIBLE_DEVICES: "MIG-a,MIG-b" };
  expect(gpuVariables(1, (await machine("one")).gpus, env, mode("Enabled")).CUDA_VISIBLE_DEVICES).toBe("MIG-a");
});

test("on AMD's cards the person's HIP_VISIBLE_DEVICES is shared out, since it outranks CUDA's", async () => {
  const { gpus } = await machine("eight");
  const amd = { ...gpus, cards: gpus.cards.map((card) => ({ ...card, uuid: null })) };
  const env = { HIP_VISIBLE_DEVICES: "5,6" };
  expect(gpuVariables(1, amd, env)).toMatchObject({ HIP_VISIBLE_DEVICES: "5", CUDA_VISIBLE_DEVICES: "5" });
  expect(() => gpuVariables(3, amd, env)).toThrow('shows 2. HIP_VISIBLE_DEVICES is "5,6"');
  expect(gpuVariables(1, gpus, env)).toEqual({ CUDA_VISIBLE_DEVICES: "0", CUDA_DEVICE_ORDER: "PCI_BUS_ID" });
});

test("a run that holds every card keeps the person's own numbers, but not their UUIDs", async () => {
  const { gpus } = await machine("one");
  expect(gpuVariables(undefined, gpus, { CUDA_VISIBLE_DEVICES: "0" })).toEqual({});
  expect(gpuVariables(undefined, gpus, { CUDA_VISIBLE_DEVICES: uuidOf(0) }).CUDA_VISIBLE_DEVICES).toBe("0");
});

test("memory that the driver does not report is unknown, and a lost card's row is no card", () => {
  const rows = `0, ${uuidOf(0)}, 580.95.05, [N/A], [N/A], 0, NVIDIA GB10\r\n1, ${uuidOf(1)}, 580.95.05, [GPU is lost], [GPU is lost], [GPU is lost], Tesla V100\n`;
  expect(parseCards(`${rows}WARNING: infoROM is corrupted at gpu 0000:00:04.0`, false)).toMatchObject({
    cards: [{ model: "NVIDIA GB10", totalMib: null, freeMib: null }],
    fault: "GPU 1: GPU is lost",
  });
  expect(parseCards("", true).fault).not.toBeNull();
});

test("a sweep's further runs take an idle card, and leave one that a colleague's program is on", async () => {
  const bin = scratchDir();
  installNvidia(bin, "eight");
  writeFiles(bin, { "loads.txt": `${uuidOf(1)}, 71430, 97, 81559\n${uuidOf(2)}, 4, 0, 81559\n` });
  const env = { PATH: `${bin}:/usr/bin:/bin`, LOOPWRIGHT_DEVICE_POOL: bin };
  const context = { host: { env }, observer: SILENT, signal: new AbortController().signal };
  const devices = await Devices.open(context, 1, await detectGpus(env), "none");
  const giveUp = new AbortController();
  const busy = devices.spare(1, context).hold(giveUp.signal);
  for (let times = 0; times < 3; times++) {
    const idle = await devices.spare(2, context).hold();
    expect(idle.names).toEqual(["GPU 2"]);
    await idle.release();
  }
  giveUp.abort();
  await expect(busy).rejects.toThrow(/abort/);
  expect(devices.width).toBe(8);
});

test("doctor counts AMD's cards by the variable that a run's lock does", () => {
  const card = (index) => ({ index, uuid: null, model: "MI300X", driver: null, totalMib: null, freeMib: null });
  const gpus = { cards: [card(0), card(1)], fault: null };
  expect(gpuFindings({ count: 2, why: null }, gpus, [], { HIP_VISIBLE_DEVICES: "1" })).toMatchObject([
    { text: "0: MI300X, hidden by HIP_VISIBLE_DEVICES" },
    { text: "1: MI300X" },
    { status: "blocker", fix: "Unset HIP_VISIBLE_DEVICES, or correct it." },
  ]);
});
