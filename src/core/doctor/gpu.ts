import type { Obstacle } from "../errors.ts";
import { listSome, plural } from "../text/cut.ts";
import { blocker, type Finding, formatGib, note, ok, warning } from "./finding.ts";
import type { GpuNeed } from "./needs.ts";
import { type Card, type CardUser, type Gpus, visibleCards } from "./nvidia.ts";

const DRIVER_FIX = "Repair the NVIDIA driver until nvidia-smi works. After an update, a reboot usually does it.";
/** A desktop takes less than this share of a card's memory. */
const OCCUPIED_SHARE = 0.2;

/** Why this machine cannot give a task its GPUs, or null if it can. `setting` is CUDA_VISIBLE_DEVICES. */
export function gpuObstacle({ count, why }: GpuNeed, gpus: Gpus, setting: string | undefined): Obstacle | null {
  const usable = visibleCards(gpus, setting).length;
  if (usable >= count) return null;
  const isHidden = gpus.cards.length >= count;
  const cause = isHidden
    ? ` CUDA_VISIBLE_DEVICES is "${setting}".`
    : gpus.fault
      ? ` nvidia-smi says: ${gpus.fault}`
      : "";
  const otherwise = why ? 'If the CPU will do, start the task with "gpus: 0".' : "Or lower gpus.";
  return {
    reason: `The evaluation needs ${plural(count, "GPU")}${why ? ` (${why})` : ""}, and this machine shows ${usable}.${cause}`,
    fix: isHidden
      ? "Unset CUDA_VISIBLE_DEVICES, or correct it."
      : gpus.fault
        ? DRIVER_FIX
        : `Check that nvidia-smi works here, or choose another runner with runs-on. ${otherwise}`,
  };
}

export function gpuFindings(need: GpuNeed, gpus: Gpus, users: CardUser[], setting: string | undefined): Finding[] {
  const obstacle = gpuObstacle(need, gpus, setting);
  const visible = visibleCards(gpus, setting).map(({ card }) => card);
  const findings = gpus.cards.map((card) => {
    const others = users.filter(({ uuid }) => uuid === card.uuid);
    const text = describeCard(card, others, visible.includes(card));
    // In a container other people's processes are not listed, and only their memory shows.
    const occupied =
      card.totalMib !== null && card.freeMib !== null && card.freeMib < card.totalMib * (1 - OCCUPIED_SHARE);
    // Once the first cards are leased, an evaluation gets any of the others.
    return visible.includes(card) && (occupied || others.length > 0)
      ? warning(
          "gpu",
          text,
          "A shared card skews timed runs and may run out of memory. Free it, or choose another with CUDA_VISIBLE_DEVICES.",
        )
      : ok("gpu", text);
  });
  if (obstacle) return [...findings, blocker("gpu", obstacle.reason, obstacle.fix)];
  if (gpus.fault) return [...findings, warning("gpu", `nvidia-smi says: ${gpus.fault}`, DRIVER_FIX)];
  return findings.length > 0 ? findings : [note("gpu", "None, so evaluations run on the CPU.")];
}

function describeCard({ index, model, driver, totalMib, freeMib }: Card, others: CardUser[], visible: boolean): string {
  const gib = (mib: number) => formatGib(mib * 2 ** 20);
  const names = others.map(
    ({ program, pid, usedMib }) => `${program} (pid ${pid}${usedMib === null ? "" : `, ${gib(usedMib)}`})`,
  );
  return [
    `${index}: ${model}`,
    totalMib !== null && (freeMib === null ? gib(totalMib) : `${gib(freeMib)} free of ${gib(totalMib)}`),
    driver && `driver ${driver}`,
    names.length > 0 && `in use by ${listSome(names, 3)}`,
    !visible && "hidden by CUDA_VISIBLE_DEVICES",
  ]
    .filter(Boolean)
    .join(", ");
}
