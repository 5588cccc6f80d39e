import { messageOf } from "../base/errors.ts";
import { readSkill } from "../base/system/host.ts";
import { head, listSome, oneLine, plural, visible } from "../base/text/text.ts";
import type { BriefPart } from "../brief/pure/brief.ts";
import type { Project } from "../checkout/project.ts";
import { decideAction } from "../policy/decide.ts";
import { type CapabilitySearch, LAYERS, type Layer } from "../records/memory.ts";
import { NOTES_FOLDER } from "../records/refs.ts";
import type { TaskState } from "../state/state.ts";
import { type Candidate, Layers } from "./layers.ts";
import { relevanceOf } from "./pure/recall/relevance.ts";

const FILE = "capability.md";
const FILE_BYTES = 60_000;
const PART_BYTES = 700;
const MOST_WEIGHED = 4;

export interface Need {
  trigger: CapabilitySearch["trigger"];
  query: string;
  /** What earlier searches of this task chose. */
  tried: string[];
}

/**
 * Goes through the layers in order, and takes the best fit of the first that has one. Only its text is installed,
 * into the round's notes: no hook, server or script of a plugin is ever fetched or run.
 */
export async function searchCapabilities(
  project: Project,
  task: TaskState,
  { trigger, query, tried }: Need,
): Promise<{ search?: CapabilitySearch; part: BriefPart | null }> {
  const layers = new Layers(project, task);
  const search: CapabilitySearch = { trigger, layers: [], chosen: null, rejected: [], reachedOutside: false };
  const ruling = decideAction(task.settings.policy, "install-packages", { bootstrapping: false });
  const refusal = `installing ${ruling.decision === "deny" ? "is denied" : "needs approval"}, since ${ruling.why}`;
  let text: string | null = null;
  let weighed = 0;

  const objection = (candidate: Candidate): string | null => {
    if (search.chosen) return `${search.chosen.name} fits better`;
    if (tried.includes(candidate.name)) return "this task has had it";
    return candidate.installs && ruling.decision !== "allow" ? refusal : null;
  };
  const look = async (layer: Layer): Promise<Omit<CapabilitySearch["layers"][number], "layer">> => {
    if (search.chosen) return { status: "skipped", why: "an earlier layer had a fit" };
    const listing = await layers.list(layer);
    if ("none" in listing) return { status: "skipped", why: listing.none };
    const { candidates, failures } = listing;
    weighed += candidates.length;
    const scores = relevanceOf(
      candidates.map(({ name, about }) => `${name}\n${about}`),
      query,
    );
    const fitting = candidates
      .map((candidate, at) => ({ candidate, score: scores[at] ?? 0 }))
      .filter(({ score }) => score > 0)
      .sort((a, b) => b.score - a.score);

    let refused = false;
    for (const { candidate } of fitting.slice(0, MOST_WEIGHED)) {
      const { name, from } = candidate;
      const why = objection(candidate);
      if (why === null) text = await candidate.read();
      if (why === null && text !== null) search.chosen = { name, layer, from };
      else search.rejected.push({ name, layer, why: why ?? "it has no skill in its marketplace's own repository" });
      refused ||= why === refusal;
    }
    const found = `${fitting.length} of ${plural(candidates.length, "candidate")} fit`;
    const blocked = refused || (candidates.length === 0 && failures.length > 0);
    return {
      status: blocked ? "blocked" : "searched",
      why: listSome([found, ...(refused ? [refusal] : []), ...failures], 4),
    };
  };
  for (const layer of LAYERS) {
    const looked = await look(layer).catch((error: unknown) => ({
      status: "blocked" as const,
      why: oneLine(messageOf(error), 200),
    }));
    search.layers.push({ layer, ...looked });
  }
  search.reachedOutside = layers.reachedOutside;
  // Most projects have no skill and name no place to look, and then there is no search to tell of.
  if (weighed === 0 && !layers.reachedOutside && search.layers.every(({ status }) => status !== "blocked"))
    return { part: null };
  if (!search.chosen || text === null) return { search, part: null };

  const pointer = `It is in ${NOTES_FOLDER}/${FILE}: ${search.chosen.name}, from ${search.chosen.from}.`;
  const body = `${readSkill("capability-evolution")}\n\n${pointer}`;
  return {
    search,
    part: {
      title: "A skill that may help",
      body,
      maxBytes: PART_BYTES,
      notes: { [FILE]: head(visible(text), FILE_BYTES) },
    },
  };
}
