import { BlockedError, type Obstacle } from "../../base/errors.ts";
import { plural } from "../../base/text/text.ts";
import { type Gpus, visibleCards } from "./nvidia.ts";

const MAX_CPU_SLOTS = 256;

export interface Device {
  /** The same for every job on the machine, whatever order it sees the cards in. */
  key: string;
  name: string;
  /** What selects it in CUDA_VISIBLE_DEVICES. */
  id: string;
  /** Null unless it is a whole NVIDIA card. */
  uuid: string | null;
}

/** What a run holds on this machine: any `count` of `choices`. */
export interface Demand {
  kind: "GPU" | "CPU slot";
  choices: Device[];
  count: number;
  /** Whether the machine has cards that the run must not see. */
  partial: boolean;
  /** Set beside CUDA_VISIBLE_DEVICES. Null leaves the run with what the harness sees. */
  variables: Record<string, string> | null;
}

interface MachineSettings {
  CUDA_VISIBLE_DEVICES?: string | undefined;
  LOOPWRIGHT_CPU_SLOTS?: string | undefined;
}

/** How many GPUs a task cannot do without, and why. */
export interface GpuNeed {
  count: number;
  why: string | null;
}

export const DRIVER_FIX = "Repair the NVIDIA driver until nvidia-smi works. After an update, a reboot usually does it.";

/** Without `wanted` a run may use any card that it sees, so it holds them all. Throws a BlockedError if there are too few. */
export function demandOf(wanted: number | undefined, gpus: Gpus, env: MachineSettings): Demand {
  const setting = env.CUDA_VISIBLE_DEVICES;
  const obstacle = gpuObstacle({ count: wanted ?? 0, why: null }, gpus, setting);
  if (obstacle) throw new BlockedError(obstacle);
  const visible = visibleCards(gpus, setting);
  const count = wanted ?? visible.length;
  if (count === 0) {
    const hides = wanted === 0 || setting === "";
    return { kind: "CPU slot", choices: cpuSlots(env), count: 1, partial: hides, variables: hides ? {} : null };
  }

  // Scores from cards of different speeds could not be compared.
  const alike = visible.filter(({ card }) => card.model === visible[0]?.card.model);
  const partial = count < gpus.cards.length;
  const choices = (alike.length >= count ? alike : visible.slice(0, count)).map(({ id, card }): Device => {
    if (id.startsWith("MIG-")) return { key: id, name: id, id, uuid: null };
    // Hiding the other cards' device files renumbers the rest, and a UUID means the same either way.
    const { uuid, index } = card;
    return { key: uuid ?? `card ${index}`, name: `GPU ${index}`, id: (partial && uuid) || id, uuid };
  });
  if (new Set(choices.map(({ key }) => key)).size < choices.length) {
    throw new BlockedError({
      reason: `CUDA_VISIBLE_DEVICES is "${setting}", which names a card twice.`,
      fix: "Name each card once.",
    });
  }
  // The indexes are nvidia-smi's. By default CUDA counts from the fastest card instead.
  const order: Record<string, string> = setting === undefined ? { CUDA_DEVICE_ORDER: "PCI_BUS_ID" } : {};
  return { kind: "GPU", choices, count, partial, variables: wanted === undefined && !partial ? null : order };
}

/** The variables that show a run the devices that it holds. */
export const variablesShowing = ({ kind, variables }: Demand, held: Device[]): Record<string, string> =>
  variables ? { ...variables, CUDA_VISIBLE_DEVICES: kind === "GPU" ? held.map(({ id }) => id).join(",") : "" } : {};

function cpuSlots({ LOOPWRIGHT_CPU_SLOTS: text }: MachineSettings): Device[] {
  const length = Number(text || 1);
  if (!Number.isInteger(length) || length < 1 || length > MAX_CPU_SLOTS) {
    throw new BlockedError({
      reason: `LOOPWRIGHT_CPU_SLOTS is "${text}".`,
      fix: `Write how many evaluations this machine's processors can run at once, from 1 to ${MAX_CPU_SLOTS}.`,
    });
  }
  return Array.from({ length }, (_, index) => ({
    key: `cpu ${index}`,
    name: `CPU slot ${index + 1}`,
    id: "",
    uuid: null,
  }));
}

/** Why this machine cannot give a task its GPUs, or null if it can. `setting` is CUDA_VISIBLE_DEVICES. */
export function gpuObstacle({ count, why }: GpuNeed, gpus: Gpus, setting: string | undefined): Obstacle | null {
  const usable = visibleCards(gpus, setting).length;
  if (usable >= count) return null;
  const lack = `The evaluation needs ${plural(count, "GPU")}${why ? ` (${why})` : ""}, and this machine shows ${usable}.`;
  if (gpus.cards.length >= count)
    return {
      reason: `${lack} CUDA_VISIBLE_DEVICES is "${setting}".`,
      fix: "Unset CUDA_VISIBLE_DEVICES, or correct it.",
    };
  if (gpus.fault) return { reason: `${lack} nvidia-smi says: ${gpus.fault}`, fix: DRIVER_FIX };
  const otherwise = why ? 'If the CPU will do, start the task with "gpus: 0".' : "Or lower gpus.";
  return { reason: lack, fix: `Check that nvidia-smi works here, or choose another runner with runs-on. ${otherwise}` };
}
