import type { Secrets } from "../../base/text/secrets.ts";
import type { Settings } from "../../config/settings.ts";
import type { Sandbox, Started } from "../../sandbox/sandbox.ts";
import { runStep, type Step, type StepResult, succeeded } from "../../sandbox/step.ts";
import { DiskWatch, type Place } from "./disk-watch.ts";
import { LoadWatch, loadCapsOf } from "./load-watch.ts";

/** The checkout that a step runs in. */
interface Owner {
  sandbox: Sandbox;
  secrets: Secrets;
  slot: { cacheDir: string; dir: string };
  settings: Settings;
}

/** Runs a step within its caps. `places` are where it can write. Throws a NoRoomError if it fails on a disk that others filled. */
export async function runCapped(
  step: Step,
  places: Place[],
  { sandbox, secrets, slot, settings }: Owner,
  signal: AbortSignal,
): Promise<StepResult> {
  const disk = new DiskWatch(slot, places, settings.sandbox.disk);
  const load = new LoadWatch(loadCapsOf(settings.sandbox));
  const stop = AbortSignal.any([disk.signal, load.signal, ...(step.stop ? [step.stop] : [])]);
  const onStart = (started: Started) => {
    load.start(started);
    step.onStart?.(started);
  };
  const result = await runStep({ ...step, stop, onStart }, sandbox, secrets, signal).finally(() => {
    disk.stop();
    load.stop();
  });
  const excess = disk.filling() ?? load.excess;
  if (excess) {
    const masked = excess.cap === "disk" && { mostlyIn: excess.mostlyIn && secrets.mask(excess.mostlyIn) };
    return { ...result, ending: { kind: "over-cap", ...excess, ...masked } };
  }
  // A failure on a disk that something else had filled says nothing about the step.
  const hasFailed = !succeeded(result) && ["exited", "killed"].includes(result.ending.kind);
  const noRoom = hasFailed && disk.alarms.explain(null);
  if (noRoom) throw noRoom;
  return result;
}
