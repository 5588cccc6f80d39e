import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { Advisers } from "../../agents/advisers.ts";
import { attempt, BlockedError, InputError, messageOf } from "../../base/errors.ts";
import { type Context, readSkill, SILENT } from "../../base/system/host.ts";
import { oneLine } from "../../base/text/text.ts";
import { Project } from "../../checkout/project.ts";
import { treeAt } from "../../checkout/tree.ts";
import { runsHere } from "../../config/executor.ts";
import { parseConfig } from "../../config/file/parse.ts";
import { type Config, configSchema } from "../../config/schema.ts";
import { freezeSettings, type Settings } from "../../config/settings.ts";
import { detectGpus } from "../../evaluation/devices/hardware.ts";
import { CHOOSE_EXECUTOR, mayBeLoginNode } from "../cluster/cluster.ts";
import type { Slurm } from "../cluster/pure/slurm.ts";
import { attemptOf, saveProof } from "../last-reading.ts";
import { describeExecutor } from "../pure/find/executor.ts";
import type { SeedPatch } from "../pure/find/seed.ts";
import type { Survey } from "../pure/find/survey.ts";
import { type Answers, checkSuggestion, type Suggestion } from "../pure/installed/answers.ts";
import type { Choices } from "../pure/installed/manifest.ts";
import { describeProof, type Proof } from "../pure/proof.ts";
import { type Learnt, type Proposal, propose } from "../pure/propose.ts";
import { type QuestionInput, questionFor } from "../pure/question.ts";
import { wrapped } from "../pure/report.ts";
import { rooted, within } from "../pure/subfolder.ts";
import { configText } from "../pure/written-once.ts";
import type { Folder } from "./folder.ts";
import type { FolderCommit } from "./folder-commit.ts";
import type { InitTerminal } from "./install.ts";
import { prove } from "./prove.ts";

const MOST_ANSWERS = 3;
const AGENT_TIMEOUT = "10m";

export const proposedConfig = (text: string): Config => parseConfig(text, "The proposed configuration");

export interface InquiryOptions {
  asksAgent: boolean;
  proves: boolean;
  proofTime: string;
  wait: string;
  slurm: Slurm | null;
  /** What the agent answered in an earlier run of `init`. */
  suggestion: Suggestion | undefined;
}

/** Finds out what a project's files do not plainly show: from the person's agent, and by running the project. */
export class Inquiry {
  /** What the person should hear at the end. */
  readonly notes: string[] = [];
  readonly #project: Survey;
  readonly #context: Context;
  #learnt: Learnt;
  #commit: Promise<FolderCommit> | undefined;
  #latest: { of: unknown; proof: Proof } | undefined;
  #hasAnnouncedRun = false;

  constructor(
    private readonly folder: Folder,
    private readonly survey: Survey,
    private readonly choices: Choices,
    private readonly terminal: InitTerminal,
    signal: AbortSignal,
    private readonly options: InquiryOptions,
  ) {
    this.#learnt = { suggestion: options.suggestion };
    this.#project = within(survey, folder.subfolder);
    this.#context = { host: folder.host, observer: { ...SILENT, phase: (name) => terminal.phase(name) }, signal };
  }

  /** With paths from the project's own folder. */
  proposal(said: Partial<Answers>): Proposal {
    return propose(this.#project, said, { ...this.#learnt, slurm: this.slurm });
  }

  get slurm(): Slurm | null {
    return this.options.slurm;
  }

  get suggestion(): Suggestion | undefined {
    return this.#learnt.suggestion;
  }

  /** For `--auto`: proves what the files suggest, and asks the agent if that is incomplete or fails. */
  async investigate(said: Partial<Answers>, patchSeed: boolean): Promise<void> {
    const { gaps, run } = this.proposal(said);
    const proof = gaps.length === 0 ? await this.prove(said, patchSeed) : null;
    const problem = proof && problemIn(proof);
    if (gaps.length > 0 || problem) await this.consult(said, patchSeed, problem ? { tried: { run }, problem } : null);
    if (!this.proposal(said).gaps.includes("metric")) return;
    const looked = await this.prove(said, patchSeed);
    if (looked?.kind === "no-metric") this.#learnt.reported = Object.keys(looked.run.measurement.metrics);
  }

  /** Asks the agent until a run proves its answer, up to MOST_ANSWERS times. `mayAsk` gets the agent's name. */
  async consult(
    said: Partial<Answers>,
    patchSeed: boolean,
    setback: QuestionInput["setback"],
    mayAsk: (agent: string) => Promise<boolean> = async () => true,
  ): Promise<void> {
    if (!this.options.asksAgent) return;
    const proposal = this.proposal(said);
    let advisers: Advisers | undefined;
    try {
      advisers = await this.#openAdvisers(proposal);
      if (!(await mayAsk(advisers.agentName))) return;
      this.#say(
        `init now asks the ${advisers.agentName} agent for a configuration. It reads a copy of the project in the sandbox, and can change nothing there.`,
      );
      this.#announceRun(proposal.executor, proposal.gpus);
      const cards = runsHere(proposal) ? (await detectGpus(this.folder.host.env)).cards : undefined;
      const gpus = cards?.map(({ model }) => model);
      const input = { subfolder: this.folder.subfolder, survey: this.#project, said, proposal, gpus };
      await this.#converse(advisers, { ...input, setback }, patchSeed);
    } catch (error) {
      this.#context.signal.throwIfAborted();
      const reason = error instanceof BlockedError ? error.obstacle.reason : messageOf(error);
      this.notes.push(`No agent could be asked. ${oneLine(advisers?.mask(reason) ?? reason, 600)}`);
    } finally {
      this.terminal.rest();
      if (advisers?.cost()) this.#say(advisers.cost());
      await advisers?.close();
    }
  }

  async #converse(advisers: Advisers, input: QuestionInput, patchSeed: boolean): Promise<void> {
    const skill = readSkill("configure");
    let { setback } = input;
    for (let answers = 1; answers <= MOST_ANSWERS; answers++) {
      this.terminal.phase(answers === 1 ? "asking the agent" : "asking the agent to mend its answer");
      const { answer } = await advisers.ask("agent", questionFor(skill, { ...input, setback }), z.looseObject({}));
      if (!answer) return void this.notes.push("The agent's answer held no JSON object, so it was not used.");
      const before = this.#learnt;
      const refusal = this.#take(answer, input.said);
      if (refusal) this.#learnt = before;
      if (refusal && answers === MOST_ANSWERS) this.notes.push(`The agent's last answer was not used:\n${refusal}`);
      const proof = refusal ? null : await this.prove(input.said, patchSeed);
      const problem = refusal ?? (proof && problemIn(proof));
      if (!problem || (!refusal && isDeepStrictEqual(answer, setback?.tried))) return;
      setback = { tried: answer, problem };
    }
  }

  /** Takes in an agent's answer, and returns what is wrong with it, if anything. */
  #take(answer: Record<string, unknown>, said: Partial<Answers>): string | null {
    const checked = checkSuggestion(answer);
    if ("problem" in checked) return checked.problem;
    this.#learnt = { suggestion: checked.suggestion };
    const proposal = this.proposal(said);
    if (checked.suggestion.edit && proposal.gaps.includes("edit"))
      return "Nothing in edit may be changed: benchmarks, scorers, references, tests, data and what the project's instructions forbid are protected.";
    const config = attempt(() => this.#configOf(proposal));
    return config instanceof InputError ? config.message : null;
  }

  /** The proof of the current proposal, or null if there is nothing to run. An unchanged proposal is not run twice. */
  async prove(said: Partial<Answers>, patchSeed: boolean): Promise<Proof | null> {
    const proposal = this.proposal(said);
    if (proposal.mode === "build" || !(proposal.run || proposal.score)) return null;
    const { short, run, seedPatches } = rooted(proposal, this.folder.subfolder);
    // Nobody has read an agent's commands yet, so they get no key but those that the person named.
    const env = this.suggestion ? (said.env ?? []) : proposal.env;
    const tried = env.length < proposal.env.length ? `export WANDB_MODE=offline; ${short || run}` : short;
    return this.proveConfig(this.#configOf({ ...proposal, env, isJudged: true }), tried, patchSeed ? seedPatches : []);
  }

  async proveConfig(config: Config, short: string, patches: SeedPatch[], name?: string): Promise<Proof | null> {
    if (!this.options.proves) return null;
    const settings = freezeSettings(config, name);
    if (mayBeLoginNode(settings, this.slurm)) {
      const silent = this.slurm?.partitions ? "" : " Slurm's controller does not answer.";
      return {
        kind: "impossible",
        why: `This may be a cluster's login node, so nothing was run.${silent} ${CHOOSE_EXECUTOR}`,
      };
    }
    const of = [settings.executor, settings.setup, settings.evaluation, settings.sandbox, short, patches];
    if (this.#latest && isDeepStrictEqual(this.#latest.of, of)) return this.#latest.proof;
    this.#announceRun(settings.executor, settings.evaluation.gpus);
    let proof: Proof;
    try {
      const current = await this.#openCommit();
      const { remote } = current;
      const commit = await current.with(patches);
      proof = await prove(this.#context, {
        remote,
        commit,
        settings,
        short,
        time: this.options.proofTime,
        wait: this.options.wait,
      });
      const tree = await treeAt(new Project(remote, this.folder.dir, []), commit);
      const at = new Date().toISOString();
      const reading = "run" in proof && (await attemptOf(proof.run.measurement, at, settings.evaluation, tree));
      if (reading) saveProof(this.folder.remote.cacheDir, settings.evaluation, reading);
    } catch (error) {
      this.#context.signal.throwIfAborted();
      proof = { kind: "impossible", why: oneLine(messageOf(error), 600) };
    } finally {
      this.terminal.rest();
    }
    this.#latest = { of, proof };
    return proof;
  }

  async close(): Promise<void> {
    (await this.#commit?.catch(() => undefined))?.close();
  }

  #configOf(proposal: Proposal): Config {
    return proposedConfig(configText(rooted(proposal, this.folder.subfolder)));
  }

  #openCommit(): Promise<FolderCommit> {
    this.#commit ??= this.folder.commit(this.survey, this.choices.ignore);
    return this.#commit;
  }

  async #openAdvisers({ agent, agentCommand, budget }: Proposal): Promise<Advisers> {
    const settings = { driver: agent, command: agentCommand || undefined, timeout: AGENT_TIMEOUT };
    const config = configSchema.parse({ agent: settings, budget });
    const { remote, commit } = await this.#openCommit();
    return Advisers.open({ remote, context: this.#context, commit, config }, "init");
  }

  #announceRun(executor: Settings["executor"], gpus: number | undefined): void {
    if (this.#hasAnnouncedRun || !this.options.proves) return;
    this.#hasAnnouncedRun = true;
    const jobs =
      executor && !runsHere({ executor })
        ? ` They go to ${describeExecutor(executor, gpus)}, and each may wait ${this.options.wait} for its turn.`
        : "";
    this.#say(
      `To prove the proposal, init will run the project's code in the sandbox: its setup, and a few runs that are cut short after ${this.options.proofTime}.${jobs} --no-prove skips this.`,
    );
  }

  #say(text: string): void {
    this.terminal.say(wrapped("", text));
  }
}

/** The failure in a proof that another answer from the agent might correct. */
function problemIn(proof: Proof): string | null {
  switch (proof.kind) {
    case "proved":
    case "no-metric":
    case "impossible":
      return null;
    case "too-slow":
    case "failed":
    case "unreadable":
    case "edits-unused":
      return describeProof(proof);
  }
}
