import { join } from "node:path";
import { confirm } from "@clack/prompts";
import { Repository } from "../../app/github/client.ts";
import { type LiveResult, liveCheck, type Plan, STEP_NAMES, type StepResult } from "../../app/live/check.ts";
import { durationMs } from "../../engine/base/duration.ts";
import { InputError } from "../../engine/base/errors.ts";
import { remove } from "../../engine/base/system/disk.ts";
import { tryLock } from "../../engine/base/system/lock.ts";
import { oneLine } from "../../engine/base/text/text.ts";
import { LocalRepository } from "../../engine/local/repository.ts";
import { experimentBranch, ledgerBranch } from "../../engine/records/refs.ts";
import { secretsOf } from "../../engine/sandbox/variables.ts";
import type { CommandContext } from "../session/context.ts";
import { EXIT } from "../session/drive.ts";
import { findOrigin } from "../session/origin.ts";
import { Terminal } from "../session/terminal.ts";

export interface LiveOptions {
  live?: boolean;
  yes?: boolean;
  wait?: string;
  json?: boolean;
}

const LASTING =
  "GitHub keeps the closed issue and pull request, with their commits and check runs, and the runs' logs.";
const NAME_WIDTH = Math.max(...STEP_NAMES.map((name) => name.length));

const line = (status: string, step: string, text: string): string =>
  `${status.padEnd(8)} ${step.padEnd(NAME_WIDTH)}  ${oneLine(text, 1200)}`;

export async function live(context: CommandContext, options: LiveOptions): Promise<number> {
  const repo = await LocalRepository.open(context.projectDir(), context.env);
  repo.requireOutsideRound();
  // With --json, all but the result goes to standard error.
  const output = options.json ? process.stderr : process.stdout;
  const origin = await findOrigin(repo);
  const secrets = secretsOf({ ...repo.host, tokens: "token" in origin ? [origin.token] : [] });
  const terminal = new Terminal(output);
  const say = (text: string) => terminal.say(secrets.mask(text));
  const onStep = ({ step, status, text, fix }: StepResult) => {
    say(line(status === "passed" ? "ok" : status, step, text));
    if (fix) say(line("", "", `To fix: ${fix}`));
  };

  async function allows(plan: Plan, fullName: string): Promise<boolean> {
    say(`\n${describePlan(plan, fullName)}\n`);
    if (options.yes) return true;
    if (!process.stdin.isTTY || !output.isTTY) return false;
    return (await confirm({ message: "Go ahead?", initialValue: false, output, signal: context.signal })) === true;
  }

  let result: LiveResult;
  if ("lack" in origin) {
    const { text, fix = "Push the project to GitHub, as the remote origin." } = origin.lack;
    const failed = { step: "token", status: "failed", text, fix } as const;
    onStep(failed);
    result = { outcome: "failed", steps: [failed], removed: [], left: [] };
  } else {
    const { site, fullName, token } = origin;
    // The check's copies of ledgers are kept apart, so that they can be deleted with it.
    const repository = new Repository({ ...site, cacheRoot: join(site.cacheRoot, "live") }, fullName, token, null);
    const { cacheDir } = repository.remote;
    // A second check would take the first for one that was killed.
    const unlock = await tryLock(cacheDir);
    if (!unlock) throw new InputError(`A live check of ${fullName} is running on this machine. Wait for it to end.`);
    try {
      result = await liveCheck(repository, {
        signal: context.signal,
        waitMs: options.wait === undefined ? undefined : durationMs(options.wait),
        allows: (plan) => allows(plan, fullName),
        onStep,
        onWait: (step, text) => say(line("waiting", step, text)),
        onCleaning: ({ number }) => say(`Cleaning up after issue #${number}.`),
      });
    } finally {
      remove(cacheDir);
      await unlock();
    }
  }

  say(summaryOf(result));
  if (options.json) {
    const { outcome, steps, removed, left } = result;
    const unreached = STEP_NAMES.slice(steps.length).map((step) => ({
      step,
      status: "not-reached",
      text: "",
      fix: null,
    }));
    const masked = (_: string, value: unknown) => (typeof value === "string" ? secrets.mask(value) : value);
    const facts = { ready: outcome === "passed", outcome, steps: [...steps, ...unreached], removed, left };
    new Terminal(process.stdout).say(JSON.stringify(facts, masked, 2));
  }
  return exitCodeOf(result);
}

function describePlan({ route, leftovers }: Plan, fullName: string): string {
  const earlier = leftovers.map(({ number }) => `#${number}`).join(", ");
  const cleaning = earlier ? [`This removes what your earlier live checks left in ${fullName}: ${earlier}.`] : [];
  if (!route) return cleaning.join("\n");
  const { label, "runs-on": runsOn } = route.config;
  return [
    ...cleaning,
    `In ${fullName}, this creates:`,
    `- an issue with the label "${label}", and one comment, in your name`,
    `- the branches ${experimentBranch("N")} and ${ledgerBranch("N")}, and a draft pull request with check runs`,
    `- two short jobs on a runner labelled ${runsOn.join(", ")}${route.hasControl ? ", and up to four control jobs" : ""}`,
    "It calls no model, runs none of the project's code, and leaves the default branch alone. Your own workflows may react to the issue, the branches and the pull request.",
    `Afterwards it closes the issue and the pull request, and deletes the branches. ${LASTING}`,
  ].join("\n");
}

function summaryOf({ outcome, steps, removed, left }: LiveResult): string {
  const verdicts = {
    passed: "Ready: a task goes from a label to a pull request. Your agent, its key, setup and the GPU were not tried.",
    failed: `Not ready: the step "${steps.at(-1)?.step}" failed.`,
    "not-allowed": "Nothing was created. To go ahead without being asked, add --yes.",
    interrupted: "Interrupted.",
  };
  return [
    ...removed,
    ...(removed.length > 0 ? [LASTING] : []),
    ...left.map((text) => `Left behind: ${text}`),
    `\n${verdicts[outcome]}`,
  ].join("\n");
}

function exitCodeOf({ outcome, left }: LiveResult): number {
  if (outcome === "passed") return left.length > 0 ? EXIT.fault : EXIT.ok;
  return { failed: EXIT.blocked, "not-allowed": EXIT.needsApproval, interrupted: EXIT.interrupted }[outcome];
}
