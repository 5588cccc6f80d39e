import { InputError } from "../../engine/base/errors.ts";
import { driverOf } from "../../engine/config/agent.ts";
import { parseConfig } from "../../engine/config/file/parse.ts";
import { misfit } from "../../engine/config/plan.ts";
import type { Config } from "../../engine/config/schema.ts";
import { seedPatchesFor } from "../../engine/setup/pure/find/seed.ts";
import type { Survey } from "../../engine/setup/pure/find/survey.ts";
import type { Answers } from "../../engine/setup/pure/installed/answers.ts";
import type { Choices } from "../../engine/setup/pure/installed/manifest.ts";
import type { Proof } from "../../engine/setup/pure/proof.ts";
import { type Proposal, propose } from "../../engine/setup/pure/propose.ts";
import { rooted } from "../../engine/setup/pure/subfolder.ts";
import { configText } from "../../engine/setup/pure/written-once.ts";
import type { Inquiry } from "./inquiry.ts";

interface Wishes {
  said: Partial<Answers>;
  auto?: boolean;
  patchSeed?: boolean;
}

/** What is to be written, and what running it showed. */
interface Decision {
  said: Partial<Answers>;
  /** With paths from the repository's root. */
  proposal: Proposal;
  patchSeed: boolean | undefined;
  proofs: Proof[];
}

/** A new configuration. Null if the person gives up. */
export async function decide(
  inquiry: Inquiry,
  subfolder: string,
  flags: Partial<Answers>,
  choices: Choices,
  options: Wishes,
): Promise<Decision | null> {
  // A flag that can never work is refused before an agent is paid.
  const plain = inquiry.proposal(flags);
  requireFit(
    parseConfig(
      configText({ ...plain, direction: plain.metric ? "minimize" : undefined }),
      "The proposed configuration",
    ),
  );
  if (options.auto) await inquiry.investigate(flags, options.patchSeed === true);
  const asked = options.auto
    ? { said: flags, patchSeed: options.patchSeed }
    : await (await import("./questions.ts")).interview(inquiry, flags, choices, options.patchSeed);
  if (!asked) return null;
  const proof = await inquiry.prove(asked.said, asked.patchSeed === true);
  return { ...asked, proposal: rooted(inquiry.proposal(asked.said), subfolder), proofs: proof ? [proof] : [] };
}

/** A configuration that exists says where to look for a seed, and what to prove. */
export async function reviewExisting(
  inquiry: Inquiry,
  config: Config,
  survey: Survey,
  options: Wishes,
): Promise<Decision> {
  const { said, patchSeed } = options;
  const evaluation = config.evaluations.default ?? Object.values(config.evaluations)[0];
  const { run = "", score = "", metric = "", direction, edit = [] } = evaluation ?? {};
  const seedPatches = seedPatchesFor(run, edit, survey);
  const proposal = { ...propose(survey, { ...said, run, score, metric, direction, edit }), seedPatches };
  const proofs: Proof[] = [];
  for (const name of Object.keys(config.evaluations)) {
    const proof = await inquiry.proveConfig(config, "", patchSeed ? seedPatches : [], name);
    if (proof) proofs.push(proof);
  }
  return { said, proposal, patchSeed, proofs };
}

function requireFit({ agent, budget }: Config): void {
  const driver = driverOf(agent);
  const problem = driver !== "auto" && misfit(driver, agent, budget, "agent");
  if (problem) throw new InputError(problem);
}
