import * as prompts from "@clack/prompts";
import { durationMs } from "../../engine/base/duration.ts";
import { visible } from "../../engine/base/text/text.ts";
import { executorSchema } from "../../engine/config/executor.ts";
import { splitNames } from "../../engine/config/fields.ts";
import { POLICY_MODES } from "../../engine/config/policy.ts";
import type { Slurm } from "../../engine/setup/cluster/pure/slurm.ts";
import type { Interview } from "../../engine/setup/init/decide.ts";
import { describePartition, partitionsToOffer } from "../../engine/setup/pure/find/executor.ts";
import { type Answers, PYTHONS } from "../../engine/setup/pure/installed/answers.ts";
import { describeProof } from "../../engine/setup/pure/proof.ts";
import type { Proposal, Topic } from "../../engine/setup/pure/propose.ts";
import { describePatches, describeProposal } from "../../engine/setup/pure/report.ts";

class Cancelled extends Error {}

async function answer<Value>(asked: Promise<Value>): Promise<Exclude<Value, symbol>> {
  const value = await asked;
  if (prompts.isCancel(value)) throw new Cancelled();
  return value as Exclude<Value, symbol>;
}

async function line(
  message: string,
  initialValue = "",
  validate?: (text: string) => string | undefined,
): Promise<string> {
  const text = await answer(
    prompts.text({ message, initialValue, validate: (value = "") => validate?.(value.trim()) }),
  );
  return text.trim();
}

const parts = (text: string, separator: RegExp): string[] => text.split(separator).filter(Boolean);
const sentences = async (message: string, earlier: string[] = []): Promise<string[]> =>
  parts(await line(`${message} (optional, separated by ";")`, earlier.join("; ")), /\s*;\s*/);

const choose = <Value extends string>(
  message: string,
  hints: Record<Value, string>,
  values: readonly Value[],
  initialValue?: Value,
) =>
  answer(
    prompts.select<string>({
      message,
      initialValue,
      options: values.map((value) => ({ value, label: `${value}: ${hints[value]}` })),
    }),
  ) as Promise<Value>;

const POLICY_HINTS = {
  open: "anything within the editable files",
  "project-only": "installs inside the project, nothing global",
  "bootstrap-only": "installs only to get the project running",
  prompted: "you approve each sensitive change",
  locked: "no sensitive change at all",
};
const PYTHON_HINTS = {
  uv: "uv builds .venv",
  venv: "pip installs into .venv",
  poetry: "Poetry builds .venv",
  conda: "conda builds .conda",
  system: "the python3 on PATH, as it is",
};

type Question = (
  now: Proposal,
  said: Partial<Answers>,
  again: (more: Partial<Answers>) => Proposal,
) => Promise<Partial<Answers>>;

/** In the order that they are asked. Each sees the proposal as the earlier answers have made it. */
const QUESTIONS: Record<Topic, Question> = {
  objective: async (now) => ({ objective: await line("What should the research achieve?", now.objective) }),
  python: async (now) =>
    now.usesPython ? { python: await choose("Which Python environment?", PYTHON_HINTS, PYTHONS, now.python) } : {},
  async run(now, _, again) {
    const run = await line("Which command runs one experiment? (empty: an agent drafts one)", now.run);
    if (!run) return { run, score: "", metric: "" };
    const edit = await line("Which files may the agent edit?", again({ run }).edit.join(", "), (text) =>
      text ? undefined : "Name at least one, such as train.py.",
    );
    const timeout = await line("When is a run to be killed?", now.timeout, (text) =>
      durationMs(text) ? undefined : "Write a time with its unit, such as 10m or 2h.",
    );
    // A command that the person leaves as it is keeps its short form for the proof.
    return { ...((run !== now.run || !now.isJudged) && { run }), edit: splitNames(edit), timeout };
  },
  async metric(now, _, again) {
    if (!now.run && !now.score) return {};
    const seen =
      now.printed.length > 0 ? `it prints ${now.printed.slice(0, 5).join(", ")}` : "empty if it only has to pass";
    const metric = await line(`Which number judges a run? (${seen})`, now.metric, (text) =>
      /^[^:=]{0,64}$/.test(text) ? undefined : 'Write the name alone, without ":" or "=".',
    );
    if (!metric) return { metric };
    const hints = { minimize: "lower is better", maximize: "higher is better" };
    return {
      metric,
      direction: await choose(
        `Which way should ${metric} go?`,
        hints,
        ["minimize", "maximize"],
        again({ metric }).direction,
      ),
    };
  },
  constraints: async (_, said) => ({
    constraints: await sentences("Any constraints, such as model size?", said.constraints),
  }),
  quirks: async (_, said) => ({ quirks: await sentences("Any quirks the agent should know?", said.quirks) }),
  async gpus(now) {
    const gpus = await line("How many GPUs does one run need?", now.gpus?.toString(), (text) =>
      /^\d{1,3}$/.test(text) ? undefined : "Write a whole number, or 0 for the CPU alone.",
    );
    return { gpus: Number(gpus) };
  },
  policy: async (now) => ({
    policy: await choose("What may the agent do unasked?", POLICY_HINTS, POLICY_MODES, now.policy),
  }),
  rules: async (_, said) => ({ rules: await sentences("Any rules that must never be broken?", said.rules) }),
};

/** Offers the cluster that this machine belongs to. */
async function askWhere(slurm: Slurm, now: Proposal, said: Partial<Answers>): Promise<Partial<Answers>> {
  const offered = partitionsToOffer(slurm, now.mayUseGpu);
  const onSlurm = offered.map((it) => ({ value: it.name, label: `Slurm, in ${describePartition(it)}` }));
  const options = [...onSlurm, { value: "", label: "This machine" }];
  const initialValue = now.executor?.kind === "slurm" ? (said.partition ?? offered[0]?.name) : "";
  const partition = await answer(prompts.select({ message: "Where should runs happen?", options, initialValue }));
  if (!partition) return { executor: "local" };
  const wordsOf = (text: string) => parts(text, /\s+/);
  const more = await line(
    "More options for sbatch, such as --account=lab? (optional)",
    said.sbatch?.join(" "),
    (text) => executorSchema.safeParse({ kind: "slurm", args: wordsOf(text) }).error?.issues[0]?.message,
  );
  return { executor: "slurm", partition, sbatch: wordsOf(more) };
}

/** Asks what neither the project nor the agent tells, until the person accepts the proposal. Null if they give up. */
export const interview: Interview = async (inquiry, flags, choices, patchFlag) => {
  const said = { ...flags };
  const proposed = (more: Partial<Answers> = {}) => inquiry.proposal({ ...said, ...more });
  prompts.intro("Setting up Loopwright");
  try {
    let isCancelled = false;
    const mayAsk = async (agent: string) => {
      const reply = await prompts.confirm({ message: `Have the ${agent} agent read the project, and try its answer?` });
      isCancelled = prompts.isCancel(reply);
      return reply === true;
    };
    const { slurm } = inquiry;
    const isPlaced = (flags.executor ?? flags.partition ?? flags.sbatch ?? flags.host ?? flags.prelude) !== undefined;
    const place = async () => {
      if (!slurm?.partitions || isPlaced) return;
      const where = await askWhere(slurm, proposed(), said);
      delete said.partition;
      delete said.sbatch;
      Object.assign(said, where);
    };
    // The agent's answers are tried by running them, so the place comes first.
    await place();
    if (proposed().gaps.length > 0) await inquiry.consult(said, patchFlag === true, null, mayAsk);
    if (isCancelled) throw new Cancelled();
    for (let everything = false; ; everything = true) {
      if (everything) await place();
      for (const topic of Object.keys(QUESTIONS) as Topic[]) {
        const now = proposed();
        if (everything || now.open.includes(topic)) Object.assign(said, await QUESTIONS[topic](now, said, proposed));
      }
      prompts.note(visible(describeProposal(proposed(), choices)), "Proposal");
      if (!(await accepts("Set it up like this?", "Yes, write the files", "write"))) continue;
      const patchSeed = patchFlag ?? (await agreesToPatch(proposed()));
      const proof = await inquiry.prove(said, patchSeed);
      if (proof?.kind === "unreadable" || proof?.kind === "edits-unused") {
        prompts.log.warn(visible(describeProof(proof)));
        if (!(await accepts("What now?", "Write the files all the same", "change"))) continue;
      }
      prompts.outro("That is all.");
      return { said, patchSeed };
    }
  } catch (error) {
    if (!(error instanceof Cancelled)) throw error;
    prompts.cancel("Nothing was written.");
    return null;
  }
};

async function accepts(message: string, yes: string, initialValue: "write" | "change"): Promise<boolean> {
  const options = [
    { value: "write", label: yes },
    { value: "change", label: "Change some answers" },
  ];
  return (await answer(prompts.select({ message, options, initialValue }))) === "write";
}

async function agreesToPatch({ seedPatches }: Proposal): Promise<boolean> {
  if (seedPatches.length === 0) return false;
  prompts.note(visible(describePatches(seedPatches)), "The seed is fixed");
  return answer(prompts.confirm({ message: "Apply this, so that gains can be confirmed on fresh seeds?" }));
}
