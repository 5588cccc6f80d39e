import { globOf } from "../../config/globs.ts";
import { resolved } from "../../policy/footprint.ts";
import { BUILDS_THE_PROJECT } from "../../report/advice.ts";
import { AGENT_INSTRUCTIONS } from "./find/program.ts";
import type { Survey } from "./find/survey.ts";
import type { Proposal } from "./propose.ts";
import { shellWord } from "./report.ts";

// A project may be one folder of a repository. It is looked at as if it were alone, and then configured from the root.

/** The part of a repository's survey that lies in `folder`, with paths from there. */
export function within(survey: Survey, folder: string): Survey {
  if (!folder) return survey;
  const inside = (path: string) => (path.startsWith(`${folder}/`) ? [path.slice(folder.length + 1)] : []);
  // Projects that share a repository often share its data, as in "../data".
  const up = folder.replace(/[^/]+/g, "..");
  const beside = survey.ignored.flatMap((path) =>
    /^[^/]+\/$/.test(path) && !folder.startsWith(path) ? `${up}/${path}` : [],
  );
  const texts = new Map([...survey.texts].flatMap(([path, text]) => inside(path).map((name) => [name, text] as const)));
  // What the repository's instructions forbid holds in each of its folders.
  for (const name of AGENT_INSTRUCTIONS) {
    const general = survey.texts.get(name)?.replaceAll(`${folder}/`, "");
    if (general) texts.set(name, `${texts.get(name) ?? ""}\n\n${general}`);
  }
  return {
    files: survey.files.flatMap((file) => inside(file.path).map((path) => ({ ...file, path }))),
    ignored: [...survey.ignored.flatMap(inside), ...beside],
    texts,
    unread: survey.unread.flatMap(inside),
    exists: survey.exists,
  };
}

/** A proposal for `folder`, with its commands and paths from the repository's root. */
export function rooted(proposal: Proposal, folder: string): Proposal {
  if (!folder) return proposal;
  const command = (text: string) => text && `cd ${shellWord(folder.replace(/^-/, "./-"))} && ${text}`;
  const path = (text: string) => (/^[/~$]/.test(text) ? text : resolved(`${folder}/${text}`));
  const glob = (text: string) =>
    text.replace(/^(!?)(.*)/, (_, not, rest) => not + resolved(`${globOf(folder)}/${rest}`));
  const edit = proposal.edit.map(glob);
  const { setup, reading } = proposal;
  // A folder that setup names counts as its input, so every candidate would otherwise install everything again.
  const notInputs = edit.filter((entry) => !entry.startsWith("!")).map((entry) => `!${entry}`);
  return {
    ...proposal,
    setup: command(setup),
    setupInputs: setup && !BUILDS_THE_PROJECT.test(setup) ? [globOf(folder), ...notInputs] : [],
    run: command(proposal.run),
    short: command(proposal.short),
    score: command(proposal.score),
    guards: proposal.guards.map(command),
    edit,
    reading: reading?.file ? { ...reading, file: glob(reading.file) } : reading,
    read: proposal.read.map(path),
    seedPatches: proposal.seedPatches.map((patch) => ({ ...patch, path: path(patch.path) })),
  };
}
