import { listSome } from "../../../base/text/text.ts";
import {
  choiceIn,
  DRIVER_FIX,
  type GpuNeed,
  gpuObstacle,
  type MachineSettings,
} from "../../../evaluation/pure/devices.ts";
import { type Card, type CardUser, type Gpus, visibleCards } from "../../../evaluation/pure/nvidia.ts";
import { blocker, type Finding, formatGib, note, ok, warning } from "./finding.ts";

/** A card counts as in use above this share of its memory, which is more than a desktop takes. */
const OCCUPIED_SHARE = 0.2;

export function gpuFindings(need: GpuNeed, gpus: Gpus, users: CardUser[], env: MachineSettings): Finding[] {
  const obstacle = gpuObstacle(need, gpus, env);
  const { variable, setting } = choiceIn(env, gpus);
  const visible = visibleCards(gpus, setting).map(({ card }) => card);
  const findings = gpus.cards.map((card) => {
    const others = users.filter(({ uuid }) => uuid === card.uuid);
    const text = describeCard(card, others) + (visible.includes(card) ? "" : `, hidden by ${variable}`);
    // In a container other people's processes are not listed, and only their memory shows.
    const occupied =
      card.totalMib !== null && card.freeMib !== null && card.freeMib < card.totalMib * (1 - OCCUPIED_SHARE);
    // Any visible card may be leased to an evaluation, so each one that is in use gets a warning.
    return visible.includes(card) && (occupied || others.length > 0)
      ? warning(
          "gpu",
          text,
          `A shared card skews timed runs and may run out of memory. Free it, or choose another with ${variable}.`,
        )
      : ok("gpu", text);
  });
  if (obstacle) return [...findings, blocker("gpu", obstacle.reason, obstacle.fix)];
  if (gpus.fault) return [...findings, warning("gpu", `nvidia-smi says: ${gpus.fault}`, DRIVER_FIX)];
  return findings.length > 0 ? findings : [note("gpu", "None, so evaluations run on the CPU.")];
}

function describeCard({ index, model, driver, totalMib, freeMib }: Card, others: CardUser[]): string {
  const gib = (mib: number) => formatGib(mib * 2 ** 20);
  const names = others.map(
    ({ program, pid, usedMib }) => `${program} (pid ${pid}${usedMib === null ? "" : `, ${gib(usedMib)}`})`,
  );
  return [
    `${index}: ${model}`,
    totalMib !== null && (freeMib === null ? gib(totalMib) : `${gib(freeMib)} free of ${gib(totalMib)}`),
    driver && `driver ${driver}`,
    names.length > 0 && `in use by ${listSome(names, 3)}`,
  ]
    .filter(Boolean)
    .join(", ");
}
