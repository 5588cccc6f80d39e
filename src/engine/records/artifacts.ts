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

/** What one evaluation left that `artifacts` names. */
export const artifactsSchema = z.object({
  runner: z.string(),
  /** The files' folder on that runner, from the root of its cache. */
  folder: z.string(),
  files: z.array(artifactSchema),
  /** How many more there were than can be listed. Those are not kept. */
  more: z.int(),
});

export type Artifact = z.infer<typeof artifactSchema>;
export type Artifacts = z.infer<typeof artifactsSchema>;

/** Git, its servers or another system's checkout refuse some names, and one refused name would refuse the whole push. */
const suitsLedger = (path: string): boolean =>
  path
    .split("/")
    .every((name) => /^[\p{L}\p{N}_@+=,()[\]-]([\p{L}\p{N}_@+=,()[\]. -]*[\p{L}\p{N}_@+=,()[\]-])?$/u.test(name));

/** Smallest first, so that one checkpoint cannot crowd out the plots. */
export function placeArtifacts(found: Omit<Artifact, "place">[], room: { ledger: number; runner: number }): Artifact[] {
  const left = { ...room };
  return found
    .toSorted((a, b) => a.bytes - b.bytes)
    .map((file): Artifact => {
      if (file.why) return { ...file, place: "nowhere" };
      const small = room.ledger > 0 && file.bytes <= left.ledger && suitsLedger(file.path);
      const place = small ? "ledger" : "runner";
      if (file.bytes > left[place]) return { ...file, place: "nowhere", why: "it is over artifact-caps" };
      left[place] -= file.bytes;
      return { ...file, place };
    })
    .sort((a, b) => (a.path < b.path ? -1 : 1));
}

/** One evaluation's files on a runner. */
export const artifactSetSchema = z.object({
  task: z.string(),
  /** The tree that was measured. A revert makes a new commit with an old tree. */
  tree: z.string(),
  atMs: z.number(),
  bytes: z.int(),
  passed: z.boolean(),
  /**
   * `waiting`: the ledger has no verdict on it yet. `contender`: a prune may adopt it. `former`: it was once the
   * incumbent's, and may be again.
   */
  standing: z.enum(["waiting", "contender", "loser", "former", "incumbent"]),
});
export type ArtifactSet = z.infer<typeof artifactSetSchema>;

/** A result that could not be pushed waits this long for a person before its files may go. */
const WAITING_MS = 7 * 24 * 3_600_000;

/** The sets to delete so that the rest fit: losers before former incumbents, and the oldest of each first. */
export function toEvict<Entry extends ArtifactSet>(sets: Entry[], capBytes: number, nowMs: number): Entry[] {
  let excess = sets.reduce((sum, { bytes }) => sum + bytes, 0) - capBytes;
  const isSpared = ({ standing, atMs }: Entry) =>
    standing === "incumbent" || (["waiting", "contender"].includes(standing) && nowMs - atMs < WAITING_MS);
  return sets
    .filter((set) => !isSpared(set))
    .sort((a, b) => Number(a.standing === "former") - Number(b.standing === "former") || a.atMs - b.atMs)
    .filter(({ bytes }) => {
      const goes = excess > 0;
      excess -= bytes;
      return goes;
    });
}
