import { InputError } from "../../engine/base/errors.ts";
import { cacheRootOf, SILENT } from "../../engine/base/system/host.ts";
import { visible } from "../../engine/base/text/text.ts";
import { treeOnDisk } from "../../engine/checkout/tree.ts";
import { runsHere } from "../../engine/config/executor.ts";
import { CONFIG_PATHS, ConfigError } from "../../engine/config/file/parse.ts";
import { type Config, configSchema } from "../../engine/config/schema.ts";
import { freezeSettings, needsReview } from "../../engine/config/settings.ts";
import type { Gpus } from "../../engine/evaluation/pure/nvidia.ts";
import { LocalRepository } from "../../engine/local/repository.ts";
import { IN_ROUND, secretsOf } from "../../engine/sandbox/variables.ts";
import { QUEUE_WAIT } from "../../engine/setup/cluster/cluster.ts";
import { auditMachine, gpusFor, machineFindings } from "../../engine/setup/doctor/audit.ts";
import { executorFindings } from "../../engine/setup/doctor/executor.ts";
import { agentFindings, sandboxFindings } from "../../engine/setup/doctor/harness.ts";
import {
  blocker,
  distinct,
  type Finding,
  findingLines,
  isBlocker,
  type Repair,
  verdictLine,
} from "../../engine/setup/doctor/pure/finding.ts";
import { gpuNeedOf } from "../../engine/setup/doctor/pure/needs.ts";
import { applyRepair, type Consent, type Repaired } from "../../engine/setup/doctor/repair.ts";
import { needsOf, type Subject } from "../../engine/setup/doctor/subject.ts";
import { circumstancesIn } from "../commands/check.ts";
import type { CommandContext } from "../session/context.ts";
import { EXIT } from "../session/drive.ts";
import { Terminal } from "../session/terminal.ts";
import { allowingForSecrets, githubFindings } from "./github.ts";
import { metricFindings, projectFindings } from "./project.ts";
import { repairStorage, storageFindings } from "./storage.ts";
import { trackerFindings } from "./tracker.ts";

export interface DoctorOptions extends Consent {
  fix?: boolean;
  json?: boolean;
  evaluation?: string;
  wait?: string;
}

/** Stands in for a missing or broken configuration, so that the project's files can still be checked. */
const UNCONFIGURED = configSchema.parse({ evaluations: { default: { edit: ["."], run: ":" } } });

interface Examined {
  findings: Finding[];
  repairs: Repaired[];
  code: number;
}

export async function doctor(context: CommandContext, options: DoctorOptions): Promise<number> {
  const flag = options.global ? "--global" : options.approve && "--approve";
  if (flag && !options.fix) throw new InputError(`${flag} goes with --fix. Add that, or leave it out.`);
  const examined = await examine(context, options).catch((error: unknown) =>
    context.signal.aborted ? null : Promise.reject(error),
  );
  if (!examined) return EXIT.interrupted;
  const { findings, repairs, code } = examined;
  const secrets = secretsOf({ env: context.env, name: "", projectDir: null, hidden: [], tokens: [] });
  const masked = findings.map(({ area, status, text, fix, repair }) => ({
    area,
    status,
    text: secrets.mask(text),
    fix: fix ? secrets.mask(fix) : null,
    repair: repair
      ? { title: repair.title, action: repair.action, commands: repair.commands.map((argv) => argv.join(" ")) }
      : null,
  }));
  const terminal = new Terminal(process.stdout);
  if (options.json)
    terminal.say(JSON.stringify({ ready: !findings.some(isBlocker), findings: masked, repairs }, null, 2));
  else {
    const lines = repairs.map(({ title, outcome, detail }) =>
      `${title}: ${outcome.replace("-", " ")}. ${detail}`.trim(),
    );
    const hints = new Set(options.fix ? [] : findings.flatMap(({ repair }) => (repair ? hintAt(repair) : [])));
    const parts = [
      lines.join("\n"),
      secrets.mask(findingLines(findings)),
      [verdictLine(findings), ...hints].join("\n"),
    ];
    terminal.say(parts.filter(Boolean).join("\n\n"));
  }
  return code;
}

const hintAt = ({ action, title }: Repair): string =>
  `With --fix${action === "global-install" ? " --global" : ""}: ${title}.`;

async function examine(context: CommandContext, options: DoctorOptions): Promise<Examined> {
  // `context.open` refuses a damaged repository, which doctor must be able to examine.
  const repo = await inputOr(LocalRepository.open(context.projectDir(), context.env));
  if (repo instanceof InputError) {
    const findings = [...(await machineFindings(`${cacheRootOf(context.env)}/any`)), blocker("git", repo.message)];
    return { findings, repairs: [], code: EXIT.badInput };
  }
  if (options.fix) repo.requireOutsideRound();
  const repairs = options.fix ? await repairStorage(repo) : [];
  const storage = await storageFindings(repo);
  const tree = await treeOnDisk(repo.dir, context.env);
  const read = await inputOr(repo.config("HEAD"));
  const config = read instanceof InputError ? UNCONFIGURED : read;
  const names = options.evaluation && config === read ? [options.evaluation] : Object.keys(config.evaluations);
  // Without an evaluation a task drafts one, so the machine, the sandbox and the agent are still checked.
  const subjects = (names.length > 0 ? names : [undefined]).map(
    (name): Subject => ({
      host: repo.host,
      settings: freezeSettings(config, name),
      tree,
      root: repo.dir,
      cacheDir: repo.remote.cacheDir,
    }),
  );

  let findings = await audit(subjects, config, repo.remote.cacheDir);
  const isAbsent = !CONFIG_PATHS.some((path) => tree.files.has(path));
  // A file that cannot be read may well name an agent that is there.
  if (config !== read && !isAbsent) findings = findings.filter(({ area }) => area !== "agent");
  // Nothing is repaired while the configuration is unreadable, since its policy may forbid the repair.
  if (options.fix && (config === read || isAbsent)) {
    // Progress goes to standard error, so that the output of --json stays JSON.
    const phase = (command: string) => void process.stderr.write(`Running ${visible(command)}\n`);
    const repairing = { host: repo.host, signal: context.signal, observer: { ...SILENT, phase } };
    const tried: Repair[] = [];
    // The audit runs again after each repair, since installing python3-venv, for example, makes another one possible.
    for (let next = untried(findings, tried); next; next = untried(findings, tried)) {
      tried.push(next);
      const consent = { ...options, ...(await circumstancesIn(repo)) };
      repairs.push(await applyRepair(repairing, freezeSettings(config, names[0]), repo.dir, next, consent));
      if (repairs.at(-1)?.outcome === "done") findings = await audit(subjects, config, repo.remote.cacheDir);
    }
  }

  if (read instanceof InputError) {
    const wrong = isAbsent
      ? [blocker("project", `There is no ${CONFIG_PATHS[0]}.`, "Run loopwright init.")]
      : (read instanceof ConfigError ? read.problems : [read.message]).map((text) => blocker("project", text));
    return { findings: [...findings, ...storage, ...wrong], repairs, code: EXIT.badInput };
  }
  const settings = subjects.map((subject) => subject.settings);
  findings = distinct([
    ...findings,
    ...(await tryExecutor(context, repo, subjects, options.wait ?? QUEUE_WAIT)),
    ...storage,
    ...(await projectFindings(repo, tree, config, settings)),
    ...(await Promise.all(settings.map((each) => metricFindings(repo, tree, each)))).flat(),
    ...(await githubFindings(repo, config, settings)),
    ...(await trackerFindings(repo, config)),
  ]);
  const outcomes = repairs.map(({ outcome }) => outcome);
  const refused = outcomes.includes("denied") || outcomes.includes("needs-approval");
  const code = outcomes.includes("failed") ? EXIT.fault : refused || findings.some(isBlocker) ? EXIT.blocked : EXIT.ok;
  return { findings: allowingForSecrets(findings), repairs, code };
}

async function audit(subjects: Subject[], config: Config, cacheDir: string): Promise<Finding[]> {
  const findings: Finding[] = [];
  let gpus: Gpus | undefined;
  for (const subject of subjects) {
    const needs = await needsOf(subject);
    gpus ??= await gpusFor(subject);
    const groups = await Promise.all([
      auditMachine(subject, needs, gpuNeedOf(subject.settings, needs.cuda, []), gpus),
      sandboxFindings(subject),
      findings.length === 0 || needsReview(subject.settings.evaluation) ? agentFindings(subject, config.budget) : [],
    ]);
    findings.push(...groups.flat());
  }
  return [...(await machineFindings(cacheDir)), ...distinct(findings)];
}

async function tryExecutor(
  { env, signal }: CommandContext,
  repo: LocalRepository,
  subjects: Subject[],
  wait: string,
): Promise<Finding[]> {
  const gpusOf = ({ settings }: Subject) => settings.evaluation.gpus ?? 1;
  const [subject] = subjects.toSorted((a, b) => gpusOf(b) - gpusOf(a));
  // A missing commit has a finding of its own, and an agent in a round must not start jobs.
  const head = await inputOr(repo.head());
  if (!subject || head instanceof InputError || env[IN_ROUND]) return [];
  const { host, settings } = subject;
  const progress = new Terminal(process.stderr);
  const observer = { ...SILENT, phase: (name: string) => progress.phase(name) };
  const cuda = runsHere(settings) ? null : (await needsOf(subject)).cuda;
  const trip = { remote: repo.remote, commit: head.sha, settings, cuda, wait };
  return executorFindings({ host, signal, observer }, trip).finally(() => progress.rest());
}

const untried = (findings: Finding[], tried: Repair[]): Finding["repair"] =>
  findings.find(
    ({ repair }) => repair && !tried.some((other) => (other.folder ?? other.title) === (repair.folder ?? repair.title)),
  )?.repair;

const inputOr = <Value>(work: Promise<Value>): Promise<Value | InputError> =>
  work.catch((error: unknown) => {
    if (error instanceof InputError) return error;
    throw error;
  });
