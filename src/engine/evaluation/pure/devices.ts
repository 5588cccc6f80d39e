import { BlockedError, type Obstacle } from "../../base/errors.ts";
import { plural } from "../../base/text/text.ts";
import { type Gpus, type Layout, visibleCards } from "./nvidia.ts";

const MAX_CPU_SLOTS = 256;

export interface Device {
  /** The same for every job on the machine, whatever order it sees the cards in. */
  key: string;
  name: string;
  /** As nvidia-smi counts the cards. */
  index: number;
  /** The id of a MIG slice, which has no number. */
  slice?: string;
  /** Null unless it is a whole NVIDIA card. */
  uuid: string | null;
}

/** What a run holds on this machine: any `count` of `choices`. */
export interface Demand {
  kind: "GPU" | "CPU slot";
  choices: Device[];
  count: number;
  /** False leaves the run with what the harness sees. */
  selects: boolean;
  /** The variable in which the person chooses among the cards. */
  variable: "CUDA_VISIBLE_DEVICES" | "HIP_VISIBLE_DEVICES";
  /** Whether the driver complains, as it does of a dead card. */
  hasFault: boolean;
}

export interface MachineSettings {
  CUDA_VISIBLE_DEVICES?: string | undefined;
  HIP_VISIBLE_DEVICES?: string | undefined;
  LOOPWRIGHT_CPU_SLOTS?: string | undefined;
}

/** How many GPUs a task cannot do without, and why. */
export interface GpuNeed {
  count: number;
  why: string | null;
}

export const DRIVER_FIX = "Repair the NVIDIA driver until nvidia-smi works. After an update, a reboot usually does it.";

/** The variable in which the person chooses among these cards, and its value. */
export function choiceIn(
  env: MachineSettings,
  gpus: Gpus,
): { variable: Demand["variable"]; setting: string | undefined } {
  // AMD's runtime reads CUDA's variable only if its own is not set, so the person's would put every lane on one card.
  const isHip = Boolean(env.HIP_VISIBLE_DEVICES) && gpus.cards.some(({ uuid }) => uuid === null);
  const variable = isHip ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
  return { variable, setting: env[variable] };
}

/** Without `wanted` a run may use any card that it sees, so it holds them all. Throws a BlockedError if there are too few. */
export function demandOf(wanted: number | undefined, gpus: Gpus, env: MachineSettings): Demand {
  const { variable, setting } = choiceIn(env, gpus);
  const obstacle = gpuObstacle({ count: wanted ?? 0, why: null }, gpus, env);
  if (obstacle) throw new BlockedError(obstacle);
  const visible = visibleCards(gpus, setting);
  const count = wanted ?? visible.length;
  const hasFault = gpus.fault !== null;
  if (count === 0)
    return {
      kind: "CPU slot",
      choices: cpuSlots(env),
      count: 1,
      selects: wanted === 0 || setting === "",
      variable,
      hasFault,
    };

  // Scores from cards of different speeds could not be compared.
  const alike = visible.filter(({ card }) => card.model === visible[0]?.card.model);
  const choices = (alike.length >= count ? alike : visible.slice(0, count)).map(({ id, card }): Device => {
    const { uuid, index } = card;
    if (id.startsWith("MIG-")) return { key: id, name: id, index, slice: id, uuid: null };
    return { key: uuid ?? `card ${index}`, name: `GPU ${index}`, index, uuid };
  });
  if (new Set(choices.map(({ key }) => key)).size < choices.length) {
    throw new BlockedError({
      reason: `${variable} is "${setting}", which names a card twice.`,
      fix: "Name each card once.",
    });
  }
  // A run that holds every card keeps the person's own numbers, and with them which card comes first.
  const isLeftAlone = setting === undefined ? wanted === undefined : !/GPU-|MIG-/.test(setting);
  return { kind: "GPU", choices, count, selects: count < gpus.cards.length || !isLeftAlone, variable, hasFault };
}

/** What shows a run the devices that it holds. `gpus` is what a sandbox lets it open. */
export interface Showing {
  variables: Record<string, string>;
  gpus: "none" | "all" | string[];
}

/**
 * Cards are named by number wherever a number is sure to mean the card that is held, since vLLM, DeepSpeed and many
 * scripts read CUDA_VISIBLE_DEVICES with int(). `hidesFiles`: the run has a sandbox, which hides the other cards.
 */
export function showing(demand: Demand, held: Device[], { files, hasSlices }: Layout, hidesFiles: boolean): Showing {
  if (!demand.selects) return { variables: {}, gpus: "all" };
  if (demand.kind === "CPU slot")
    return { variables: { CUDA_VISIBLE_DEVICES: "", [demand.variable]: "" }, gpus: "none" };
  // nvidia-smi counts by PCI address. By default CUDA counts from the fastest card instead.
  const naming = (ids: (string | number)[]) => ({
    CUDA_DEVICE_ORDER: "PCI_BUS_ID",
    CUDA_VISIBLE_DEVICES: ids.join(","),
    [demand.variable]: ids.join(","),
  });
  const own = held.flatMap(({ uuid }) => files.get(uuid ?? "") ?? []);
  if (hidesFiles && own.length === held.length) {
    // The driver counts only the cards whose files it can open, as it does in a container.
    const places = held.map(({ index }) => held.filter((other) => other.index < index).length);
    return { variables: naming(places), gpus: own };
  }
  // CUDA counts differently from nvidia-smi beside a dead card or a sliced one, so a number could name another lane's.
  const countsAlike = !demand.hasFault && !hasSlices;
  return {
    variables: naming(held.map(({ slice, uuid, index }) => slice ?? (countsAlike ? index : (uuid ?? index)))),
    gpus: "all",
  };
}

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
    index,
    uuid: null,
  }));
}

/** Why this machine cannot give a task its GPUs, or null if it can. */
export function gpuObstacle({ count, why }: GpuNeed, gpus: Gpus, env: MachineSettings): Obstacle | null {
  const { variable, setting } = choiceIn(env, gpus);
  const usable = visibleCards(gpus, setting).length;
  if (usable >= count) return null;
  const lack = `The evaluation needs ${plural(count, "GPU")}${why ? ` (${why})` : ""}, and this machine shows ${usable}.`;
  if (gpus.cards.length >= count)
    return {
      reason: `${lack} ${variable} is "${setting}".`,
      fix: `Unset ${variable}, or correct it.`,
    };
  if (gpus.fault) return { reason: `${lack} nvidia-smi says: ${gpus.fault}`, fix: DRIVER_FIX };
  const otherwise = why ? 'If the CPU will do, start the task with "gpus: 0".' : "Or lower gpus.";
  return {
    reason: lack,
    fix: `Check that nvidia-smi works here, or choose another machine with runs-on or executor. ${otherwise}`,
  };
}
