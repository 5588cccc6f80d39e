import { z } from "zod";
import { LIMITS } from "../base/limits.ts";
import { choice, command, list, names, path, text, whole } from "./fields.ts";

const HOST_FIX = "Write a name from your SSH configuration, or user@host. A port and a key belong in ~/.ssh/config.";
const host = text(HOST_FIX).regex(/^\w[\w.@-]{0,252}$/, HOST_FIX);

/** The options of sbatch that would lose the job or its result, or hand it the submitter's environment. */
const OWN_OPTIONS = (
  "--wait --wrap --array --export --export-file --get-user-env --output --error --input --requeue --job-name --chdir " +
  "--test-only --clusters -W -a -o -e -i -J -D -M"
).split(" ");
const ARGS_FIX = "Write one option of sbatch in each entry, such as [--partition=gpu, --mem=32G].";

function problemWithArgument(argument: string, earlier = ""): string | null {
  const name = /^(--[\w-]+|-\w)/.exec(argument)?.[0];
  // sbatch takes the start of a long option for the whole.
  if (name && OWN_OPTIONS.some((own) => own.startsWith(name)))
    return `Remove ${name}: Loopwright needs it as it sets it, to find the job and its result.`;
  if (/^-[^=\s]*\s|^-\S*\s+-/.test(argument)) return `${ARGS_FIX} Join a value to its option with "=".`;
  // sbatch would take any other word for the script to run.
  if (argument.startsWith("-") || /^(-\w|--[\w-]+)$/.test(earlier)) return null;
  return `${ARGS_FIX} Put one that holds a comma in quotes.`;
}

const KEYS_OF = {
  local: [],
  slurm: ["args", "host", "jobs", "prelude", "checkout"],
  ssh: ["hosts", "prelude", "checkout"],
};

export const executorSchema = z
  .strictObject(
    {
      kind: choice(["local", "slurm", "ssh"]).describe("`local` is the machine that the agent works on"),
      args: list(z.union([text(ARGS_FIX), z.number().transform(String)], ARGS_FIX), ARGS_FIX)
        .optional()
        .describe("For `slurm`: more options for `sbatch`, such as `[--partition=gpu, --mem=32G]`"),
      host: host
        .optional()
        .describe("For `slurm`: the login node's name in your SSH configuration, if Slurm is elsewhere"),
      jobs: whole(1)
        .max(LIMITS.executorPlaces, `Write at most ${LIMITS.executorPlaces}.`)
        .optional()
        .describe("For `slurm`: how many jobs one sweep or claim submits at once. Unset, 4"),
      hosts: names(host, "Write a list, such as [box1, box2].")
        .refine((all) => all.length <= LIMITS.executorPlaces, `List at most ${LIMITS.executorPlaces}.`)
        .refine((all) => new Set(all).size === all.length, "Name each machine once.")
        .optional()
        .describe("For `ssh`: the machines' names in your SSH configuration"),
      prelude: command
        .optional()
        .describe("Shell commands that run on the far side first, such as `module load nodejs cuda`"),
      checkout: path
        .optional()
        .describe("Your own copy of the project on the far side, for its untracked data and its `.venv`"),
    },
    "Write its kind, such as { kind: slurm, args: [--partition=gpu] } or { kind: ssh, hosts: [box1, box2] }.",
  )
  .superRefine((executor, context) => {
    const refuse = (message: string, ...path: (string | number)[]) =>
      context.addIssue({ code: "custom", path, message });
    const { kind, args = [], hosts = [], host, checkout } = executor;
    const allowed: string[] = ["kind", ...KEYS_OF[kind]];
    for (const key of Object.keys(executor).filter((key) => !allowed.includes(key))) {
      const twin = allowed.find((other) => other === `${key}s` || `${other}s` === key);
      refuse(twin ? `With "kind: ${kind}", write ${twin}.` : `Remove it: it does not apply to "kind: ${kind}".`, key);
    }
    if (kind === "ssh" && hosts.length === 0 && !host) refuse("Add hosts, such as [box1, box2].", "kind");
    if (kind === "slurm" && !host && checkout)
      refuse("Remove it: without host, jobs see this machine's own folders.", "checkout");
    for (const [index, argument] of args.entries()) {
      const problem = problemWithArgument(argument, args[index - 1]);
      if (problem) refuse(problem, "args", index);
    }
  });

export type ExecutorSettings = z.infer<typeof executorSchema>;

interface WithExecutor {
  executor?: ExecutorSettings | undefined;
}

/** Whether runs happen in this process's own checkout, on this machine's devices. */
export const runsHere = ({ executor }: WithExecutor): boolean => (executor?.kind ?? "local") === "local";

/** Whether runs see this machine's folders, so that the data and what setup built are here too. */
export const sharesFolders = (settings: WithExecutor): boolean =>
  runsHere(settings) || (settings.executor?.kind === "slurm" && settings.executor.host === undefined);
