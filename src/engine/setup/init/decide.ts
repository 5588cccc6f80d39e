import { InputError } from "../../base/errors.ts";
import { driverOf } from "../../config/agent.ts";
import type { Config } from "../../config/schema.ts";
import { misfit } from "../../config/settings.ts";
import { seedPatchesFor } from "../pure/find/seed.ts";
import type { Survey } from "../pure/find/survey.ts";
import type { Answers } from "../pure/installed/answers.ts";
import type { Choices } from "../pure/installed/manifest.ts";
import type { Proof } from "../pure/proof.ts";
import { type Proposal, propose } from "../pure/propose.ts";
import { rooted } from "../pure/subfolder.ts";
import { configText } from "../pure/written-once.ts";
import { type Inquiry, proposedConfig } from "./inquiry.ts";

/** Asks the person until they accept a proposal. Null if they give up. */
export type Interview = (
  inquiry: Inquiry,
  flags: Partial<Answers>,
  choices: Choices,
  patchSeed: boolean | undefined,
) => Promise<{ said: Partial<Answers>; patchSeed: boolean } | null>;

export interface DecideOptions {
  /** Null if there is no terminal to ask in. */
  interview: Interview | null;
  said: Partial<Answers>;
  /** Whether questions are unwanted. */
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
  options: DecideOptions,
): Promise<Decision | null> {
  // A flag that can never work is refused before an agent is paid.
  const plain = inquiry.proposal(flags);
  requireFit(proposedConfig(configText({ ...plain, direction: plain.metric ? "minimize" : undefined })));
  if (options.auto) await inquiry.investigate(flags, options.patchSeed === true);
  const asked = options.auto
    ? { said: flags, patchSeed: options.patchSeed }
    : await options.interview?.(inquiry, flags, choices, options.patchSeed);
  if (!asked) return null;
  const proof = await inquiry.prove(asked.said, asked.patchSeed === true);
  return { ...asked, proposal: rooted(inquiry.proposal(asked.said), subfolder), proofs: proof ? [proof] : [] };
}

/** Proves an existing configuration, and looks for a fixed seed in the code that it runs. */
export async function reviewExisting(
  inquiry: Inquiry,
  config: Config,
  survey: Survey,
  options: DecideOptions,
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
