import * as prompts from "@clack/prompts";
import { splitNames } from "../../core/config/fields.ts";
import { POLICY_MODES } from "../../core/config/policy.ts";
import { durationMs } from "../../core/duration.ts";
import type { Choices } from "../../core/setup/manifest.ts";
import { type Answers, type Proposal, propose, type Topic } from "../../core/setup/propose.ts";
import { PYTHONS } from "../../core/setup/python.ts";
import { describePatches, describeProposal } from "../../core/setup/report.ts";
import type { Survey } from "../../core/setup/survey.ts";
import { visible } from "../../core/text/inert.ts";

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
    const run = await line("Which command runs one experiment? (empty: an agent drafts one)", now.run || now.entry);
    if (!run) return { run, score: "", metric: "" };
    const edit = await line("Which files may the agent edit?", again({ run }).edit.join(", "), (text) =>
      text ? undefined : "Name at least one, such as train.py.",
    );
    const timeout = await line("When is a run to be killed?", now.timeout, (text) =>
      durationMs(text) ? undefined : "Write a time with its unit, such as 10m or 2h.",
    );
    return { run, edit: splitNames(edit), timeout };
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

/** Asks what the project does not show, until the person accepts the proposal. Null if they give up. */
export async function interview(
  survey: Survey,
  flags: Partial<Answers>,
  choices: Choices,
  patchSeed: boolean | undefined,
): Promise<{ proposal: Proposal; patchSeed: boolean } | null> {
  const said = { ...flags };
  const proposed = (more: Partial<Answers> = {}) => propose(survey, { ...said, ...more });
  prompts.intro("Setting up Loopwright");
  try {
    for (let everything = false; ; everything = true) {
      for (const topic of Object.keys(QUESTIONS) as Topic[]) {
        const now = proposed();
        if (everything || now.open.includes(topic)) Object.assign(said, await QUESTIONS[topic](now, said, proposed));
      }
      prompts.note(visible(describeProposal(proposed(), choices)), "Proposal");
      const options = [
        { value: "write", label: "Yes, write the files" },
        { value: "change", label: "Change some answers" },
      ];
      if ((await answer(prompts.select({ message: "Set it up like this?", options }))) === "write") break;
    }
    const proposal = proposed();
    const asksSeed = patchSeed === undefined && proposal.seedPatches.length > 0;
    if (asksSeed) prompts.note(visible(describePatches(proposal.seedPatches)), "The seed is fixed");
    const message = "Apply this, so that gains can be confirmed on fresh seeds?";
    const patches = asksSeed ? await answer(prompts.confirm({ message })) : patchSeed === true;
    prompts.outro("That is all.");
    return { proposal, patchSeed: patches };
  } catch (error) {
    if (!(error instanceof Cancelled)) throw error;
    prompts.cancel("Nothing was written.");
    return null;
  }
}
