import { oneLine } from "../../base/text/text.ts";

/** The name comes last in a query, since it is the one field that may hold a comma. */
export const CARD_QUERY = "--query-gpu=index,uuid,driver_version,memory.total,memory.free,utilization.gpu,name";
export const USER_QUERY = "--query-compute-apps=gpu_uuid,pid,used_memory,process_name";
export const LOAD_QUERY = "--query-gpu=uuid,memory.used,utilization.gpu,memory.total";
export const QUERY_FORMAT = "--format=csv,noheader,nounits";

export interface Card {
  /** As nvidia-smi counts: by PCI address, which CUDA follows only with CUDA_DEVICE_ORDER=PCI_BUS_ID. */
  index: number;
  /** Null for other makers' cards. */
  uuid: string | null;
  model: string;
  driver: string | null;
  /** Null where the driver does not say, as with unified memory or MIG. */
  totalMib: number | null;
  freeMib: number | null;
  busyPercent: number | null;
}

export interface Gpus {
  cards: Card[];
  /** The driver's complaint. Some cards may work all the same. */
  fault: string | null;
}

export interface CardUser {
  uuid: string;
  pid: number;
  usedMib: number | null;
  program: string;
}

const CARD_ROW = /^(\d+), *(GPU-[\w-]+), *([^,]*), *([^,]*), *([^,]*), *([^,]*), *(.+)$/;
const USER_ROW = /^(GPU-[\w-]+), *(\d+), *([^,]*), *(.*)$/;
const LOST = /GPU is lost|GPU requires reset|Unknown Error|ERR!/;

export interface Load {
  uuid: string;
  usedMib: number | null;
  busyPercent: number | null;
  totalMib: number | null;
}

const linesOf = (text: string): string[] => text.split("\n").flatMap((line) => line.trim() || []);
/** Null for a cell that holds a remark, such as `[N/A]` or `[Insufficient Permissions]`. */
const numberIn = (cell = ""): number | null => (/^\d+$/.test(cell) ? Number(cell) : null);

/** nvidia-smi prints its errors on standard output, among the rows, so only a row with a UUID counts as a card. */
export function parseCards(output: string, failed: boolean): Gpus {
  const cards: Card[] = [];
  const complaints: string[] = [];
  for (const line of linesOf(output)) {
    const [, index, uuid = "", driver = "", total, free, busy, model = ""] = CARD_ROW.exec(line) ?? [];
    if (index === undefined) complaints.push(line);
    else if (LOST.test(`${total} ${model}`) || /is lost|requires reset/.test(line))
      complaints.push(`GPU ${index}: ${LOST.exec(line)?.[0]}`);
    else {
      const memory = { totalMib: numberIn(total), freeMib: numberIn(free), busyPercent: numberIn(busy) };
      cards.push({ index: Number(index), uuid, model, driver, ...memory });
    }
  }
  const said = complaints.filter((line) => !/^(No devices were found|WARNING:)/.test(line)).join(" ");
  const silent = failed && complaints.length === 0;
  return { cards, fault: said ? oneLine(said, 300) : silent ? "it failed without a word" : null };
}

export function parseUsers(output: string): CardUser[] {
  return linesOf(output).flatMap((line) => {
    const [, uuid, pid, used, path = ""] = USER_ROW.exec(line) ?? [];
    // Only the program's name: the rest of somebody else's command line is not ours to print.
    const program = path.startsWith("[") ? "unknown" : (path.split(" ")[0]?.split("/").at(-1) ?? "");
    return uuid ? [{ uuid, pid: Number(pid), usedMib: numberIn(used), program }] : [];
  });
}

export function parseLoads(output: string): Load[] {
  return linesOf(output).flatMap((line) => {
    const [uuid = "", used, busy, total] = line.split(/, */);
    return uuid.startsWith("GPU-")
      ? [{ uuid, usedMib: numberIn(used), busyPercent: numberIn(busy), totalMib: numberIn(total) }]
      : [];
  });
}

/** What `nvidia-smi -q` adds to the list of cards. */
export interface Layout {
  /** Each card's device file by its UUID. The number in the name is often not the card's index. */
  files: Map<string, string>;
  /** Whether any card is cut into MIG slices. */
  hasSlices: boolean;
}

export function parseLayout(report: string): Layout {
  const files = new Map(
    report.split(/^GPU /m).flatMap((section) => {
      const uuid = /^\s*GPU UUID\s*: (GPU-[\w-]+)/m.exec(section)?.[1];
      const minor = /^\s*Minor Number\s*: (\d+)/m.exec(section)?.[1];
      return uuid && minor ? [[uuid, `nvidia${minor}`] as const] : [];
    }),
  );
  return { files, hasSlices: /^\s*MIG Mode\s*\n\s*Current\s*: Enabled/m.test(report) };
}

/** The cards that CUDA_VISIBLE_DEVICES leaves, each with the id that names it there. Like CUDA, it stops at an unknown id. */
export function visibleCards({ cards }: Gpus, setting: string | undefined): { id: string; card: Card }[] {
  if (setting === undefined) return cards.map((card) => ({ id: String(card.index), card }));
  const visible: { id: string; card: Card }[] = [];
  for (const id of setting.split(",").map((entry) => entry.trim())) {
    // A MIG slice's id does not say which card it is on.
    const card = id.startsWith("MIG-")
      ? cards[0]
      : cards.find(({ index, uuid }) => String(index) === id || (id.startsWith("GPU-") && uuid?.startsWith(id)));
    if (!card) break;
    visible.push({ id, card });
  }
  return visible;
}
