import { isUtf8 } from "node:buffer";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { patchCommand } from "../base/git/git.ts";
import { LIMITS } from "../base/limits.ts";
import { hashOf } from "../base/text/hash.ts";
import { byteLength, formatBytes, oneLine } from "../base/text/text.ts";
import type { Brief } from "../brief/pure/brief.ts";
import { nearMisses } from "../brief/pure/near-misses.ts";
import { baselineNote, noteFile, ROUND_FILES } from "../brief/pure/round-files.ts";
import type { Checkout } from "../checkout/checkout.ts";
import type { Edits } from "../checkout/edits.ts";
import type { Snapshot } from "../checkout/project.ts";
import { baselineFolder, DIFF_FILE, runSetFolder } from "../records/refs.ts";
import { hasOtherLanes } from "../state/state.ts";
import { type Candidate, commitEdits, mayEdit } from "./candidate.ts";
import type { Job } from "./job.ts";

// Earlier rounds as plain files in the agent's checkout.

/** Of the rounds that a machine lacks, this many keeps come before the newest. */
const FAVOURED_KEEPS = 20;

/** Puts all that a brief points to into the checkout, for the agent's next turn. */
export async function layOut(job: Job, { notes }: Pick<Brief, "notes">): Promise<void> {
  job.checkout.writeNotes(notes, await shelveRounds(job));
}

/** Adds the rounds that this machine lacks, up to a limit, so that a fresh runner pays no more for a long task. */
async function shelveRounds({ task, history, checkout, stored }: Job): Promise<string> {
  const { baseline, baselineIndex } = task.branch;
  const shelf = checkout.shelf(`${task.id}-${hashOf(task.startedAt)}`);
  const first = baselineFolder({ baselines: baselineIndex });
  const all = [
    ...(baseline ? [{ number: 0, name: "0", version: first, folder: first }] : []),
    ...history.toReversed().map(({ number, verdict, commit, seconds }) => ({
      number,
      name: String(number),
      version: `${verdict} ${commit} ${seconds}`,
      folder: runSetFolder(number),
    })),
  ];
  const lacking = shelf.lacking(all, (name) => hasOtherLanes(task) && /^\d+$/.test(name));
  const favoured = () => {
    const rows = [...task.progress.kept.slice(-FAVOURED_KEEPS), ...nearMisses(task, history)];
    const numbers = new Set([0, ...rows.map(({ number }) => number)]);
    return lacking.filter(({ number }) => numbers.has(number));
  };
  const added =
    lacking.length > LIMITS.roundsFetched
      ? [...new Set([...favoured(), ...lacking])].slice(0, LIMITS.roundsFetched)
      : lacking;

  const folders = await stored.folders(
    added.map(({ folder }) => folder),
    Object.values(ROUND_FILES),
  );
  for (const [index, item] of added.entries()) {
    const { record, files = {} } = folders[index] ?? {};
    const texts = [
      ["note.md", item.number === 0 ? baselineNote(baseline) : record?.type === "round" ? noteFile(record) : ""],
      ...Object.entries(ROUND_FILES).map(([name, inLedger]) => [name, files[inLedger]]),
    ];
    // This machine may know of a secret that the one which recorded the round did not.
    shelf.put(
      item,
      Object.fromEntries(
        texts.map(([name, text = ""]) => [name, checkout.secrets.mask(text).replace(/(?<=[^\n])$/, "\n")]),
      ),
    );
  }
  return shelf.dir;
}

/** A round's change, for its folder in the ledger. A machine can then show it without fetching the candidate. */
export async function diffFileOf(
  { project, secrets, slot }: Checkout,
  { parent, commit }: Pick<Candidate, "parent" | "commit">,
): Promise<Record<string, string>> {
  if (!commit) return {};
  const command = [
    ...patchCommand(parent, commit, "--binary"),
    "--",
    ...project.hidden.map((path) => `:(exclude,literal)${path}`),
  ];
  const plain = filesIn(await project.git.bytes(command));
  // Text in another encoding would be spoilt on its way into the ledger, so git is told to take it for binary.
  const asBinary = async () => {
    const attributes = join(slot.dir, "all-binary");
    writeFileSync(attributes, "* binary\n");
    return filesIn(await project.git.bytes(["-c", `core.attributesFile=${attributes}`, ...command]));
  };
  const encoded = plain.every(isUtf8) ? [] : await asBinary();
  let leftBytes: number = LIMITS.patchBytes;
  const remarks: string[] = [];
  const patches = plain.flatMap((bytes, index) => {
    const patch = secrets.mask(String(isUtf8(bytes) ? bytes : encoded[index]));
    if (byteLength(patch) > leftBytes) {
      remarks.push(
        `Left out, as a patch holds ${formatBytes(LIMITS.patchBytes)}: ${oneLine(patch.split("\n", 1)[0] ?? "", 300)}\n`,
      );
      return [];
    }
    leftBytes -= byteLength(patch);
    return patch;
  });
  return { [DIFF_FILE]: [...remarks, ...patches].join("") };
}

/** The same for a round that was rejected for a stray file: the part of its edits that was allowed. That commit is never pushed. */
export async function allowedDiffOf(
  { checkout, task }: Job,
  base: Snapshot,
  edits: Edits,
): Promise<Record<string, string>> {
  const allowed = edits.filter(({ path }) => mayEdit(checkout, task, base, path));
  await checkout.reset(base.commit, allowed);
  return diffFileOf(checkout, await commitEdits(checkout, task, base, "The allowed part"));
}

/** Each file's part of a patch. No line of a file's content can begin with these words, since each has a prefix. */
const filesIn = (patch: Buffer): Buffer[] =>
  patch
    .toString("latin1")
    .split(/(?<=\n)(?=diff --git )/)
    .map((part) => Buffer.from(part, "latin1"));
