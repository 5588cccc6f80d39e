import { z } from "zod";

export const MAX_ARTIFACTS = 50;
/** Beside a report in the ledger. */
export const ARTIFACTS_FOLDER = "artifacts";

const artifactSchema = z.object({
  path: z.string(),
  bytes: z.int(),
  place: z.enum(["ledger", "runner", "nowhere"]),
  /** Why it was not kept. */
  why: z.string().optional(),
});

/** What one evaluation left that `artifacts` names, or else all that it wrote. */
export const artifactsSchema = z.object({
  runner: z.string(),
  /** The files' folder on that runner, from the root of its cache. */
  folder: z.string(),
  files: z.array(artifactSchema),
  /** How many more there were than can be listed. Those are not kept. */
  more: z.int(),
  /** Set if `artifacts` names nothing. It counts the files that were kept, listed or not. */
  byDefault: z.object({ files: z.int() }).optional(),
});

export type Artifact = z.infer<typeof artifactSchema>;
export type Artifacts = z.infer<typeof artifactsSchema>;
type Unplaced = Omit<Artifact, "place">;
type Placed<File> = File & Pick<Artifact, "place" | "why">;

/** Git, its servers or another system's checkout refuse some names, and one refused name would refuse the whole push. */
const suitsLedger = (path: string): boolean =>
  path
    .split("/")
    .every((name) => /^[\p{L}\p{N}_@+=,()[\]-]([\p{L}\p{N}_@+=,()[\]. -]*[\p{L}\p{N}_@+=,()[\]-])?$/u.test(name));

/** Smallest first, so that one checkpoint cannot crowd out the plots. */
export function placeArtifacts<File extends Unplaced>(
  found: File[],
  room: { ledger: number; runner: number },
): Placed<File>[] {
  const left = { ...room };
  return found
    .toSorted((a, b) => a.bytes - b.bytes)
    .map((file): Placed<File> => {
      if (file.why) return { ...file, place: "nowhere" };
      const small = room.ledger > 0 && file.bytes <= left.ledger && suitsLedger(file.path);
      const place = small ? "ledger" : "runner";
      if (file.bytes > left[place]) return { ...file, place: "nowhere", why: "it is over artifact-caps" };
      left[place] -= file.bytes;
      return { ...file, place };
    })
    .sort((a, b) => (a.path < b.path ? -1 : 1));
}

/** A run that unpacks a data set must not cost minutes. */
const MAX_KEPT_BY_DEFAULT = 2000;
const LISTED_BY_DEFAULT = 10;
const CHECKPOINT = /\.(pt|pth|ckpt|safetensors|distcp|bin|h5|keras|onnx|gguf|msgpack|npz|pkl|joblib|zip)$/i;

const checkpointsFirst = (a: Unplaced, b: Unplaced): number =>
  Number(CHECKPOINT.test(b.path)) - Number(CHECKPOINT.test(a.path));

/** In the order in which a person would look for them. */
export const byWorth = (files: Artifact[]): Artifact[] =>
  files.toSorted((a, b) => checkpointsFirst(a, b) || b.bytes - a.bytes);

export const bytesKept = (files: Artifact[]): number =>
  files.reduce((sum, { bytes, place }) => sum + (place === "nowhere" ? 0 : bytes), 0);

/** For files that nobody has named, which stay on the runner. `found` is newest first, and checkpoints get room first. */
export function placeByDefault<File extends Unplaced>(
  found: File[],
  room: { cap: number; disk: number },
): Placed<File>[] {
  let [usedBytes, count] = [0, 0];
  const whyNot = ({ bytes }: File): string | undefined => {
    if (usedBytes + bytes > room.cap) return "it is over artifact-caps.runner-gb";
    if (usedBytes + bytes > room.disk) return "the disk would have no room for the next run";
    return count >= MAX_KEPT_BY_DEFAULT ? `the run wrote over ${MAX_KEPT_BY_DEFAULT} files` : undefined;
  };
  return found.toSorted(checkpointsFirst).map((file): Placed<File> => {
    const why = file.why ?? whyNot(file);
    if (why) return { ...file, place: "nowhere", why };
    usedBytes += file.bytes;
    count++;
    return { ...file, place: "runner" };
  });
}

/** What a record says of them. It lists only a few of those that were kept, and of the rest. */
export function summariseDefault(files: Artifact[]): Pick<Artifacts, "files" | "more" | "byDefault"> {
  const kept = byWorth(files.filter(({ place }) => place !== "nowhere"));
  const lost = byWorth(files.filter(({ place }) => place === "nowhere"));
  return {
    files: [...kept.slice(0, LISTED_BY_DEFAULT), ...lost.slice(0, LISTED_BY_DEFAULT)],
    more: Math.max(0, lost.length - LISTED_BY_DEFAULT),
    byDefault: { files: kept.length },
  };
}

/** One evaluation's files on a runner. */
export const artifactSetSchema = z.object({
  task: z.string(),
  atMs: z.number(),
  bytes: z.int(),
  /** False if no verdict can make it the incumbent's. */
  passed: z.boolean(),
  /** Nobody named its files, so they are wanted only while they are the incumbent's. */
  byDefault: z.boolean().default(false),
  /** `waiting`: the ledger has no verdict on it yet. `contender`: a prune may adopt it. `former`: it was the incumbent's. */
  standing: z.enum(["waiting", "contender", "loser", "former", "incumbent"]),
  /** The point in the task at which it became the incumbent's. */
  since: z.object({ startedAt: z.string(), records: z.int() }).optional(),
});
export type ArtifactSet = z.infer<typeof artifactSetSchema>;

/** A result that could not be pushed waits this long for a person before its files may go. */
const WAITING_MS = 7 * 24 * 3_600_000;

/** `shortBytes` is what the disk lacks for the next run of `task`. */
export interface Pressure {
  task: string;
  capBytes: number;
  shortBytes: number;
}

/** The sets to delete so that the rest fit: losers before former incumbents, and the oldest of each first. */
export function toEvict<Entry extends ArtifactSet>(sets: Entry[], pressure: Pressure, nowMs: number): Entry[] {
  const { task, capBytes, shortBytes } = pressure;
  const isSpared = ({ standing, atMs }: Entry) =>
    standing === "incumbent" || (["waiting", "contender"].includes(standing) && nowMs - atMs < WAITING_MS);
  const gone = new Set(sets.filter((set) => set.byDefault && ["loser", "former"].includes(set.standing)));
  const bytesOf = (some: Entry[]) => some.reduce((sum, { bytes }) => sum + bytes, 0);
  const isOverCap = (some: Entry[]) => bytesOf(some.filter((set) => !gone.has(set))) > capBytes;
  const isShort = () => bytesOf([...gone]) < shortBytes;

  const inOrder = sets.toSorted(
    (a, b) => Number(a.standing === "former") - Number(b.standing === "former") || a.atMs - b.atMs,
  );
  for (const set of inOrder) if (!isSpared(set) && (isOverCap(sets) || isShort())) gone.add(set);
  for (const set of inOrder) if (set.byDefault && set.standing === "contender" && isShort()) gone.add(set);
  // Only another result displaces a result, and never one that its task asked for by name.
  const results = inOrder.filter(({ standing }) => standing === "incumbent");
  for (const set of results) if (set.byDefault && set.task !== task && isOverCap(results)) gone.add(set);
  return [...gone];
}

/** What the ledger says of a task, once a result is recorded. */
export interface Standing {
  task: string;
  asOf: NonNullable<ArtifactSet["since"]>;
  /** The folder that the incumbent's measurement names. */
  incumbent: string | undefined;
  /** The folder of the result that was recorded. */
  delivered: string | undefined;
  /** Folders whose commit may yet become the incumbent, as a prune's reductions may. */
  contenders: string[];
  /** No verdict will come on a run from before this time. A kill or a lost race leaves such runs behind. */
  judgedUntilMs: number;
}

/** What a machine's store holds after a verdict: the bytes that stay, and the tasks whose results had to go. */
export interface Settled {
  bytes: number;
  displaced: string[];
}
