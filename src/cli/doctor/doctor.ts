import { InputError } from "../../engine/base/errors.ts";
import { cacheRootOf, SILENT } from "../../engine/base/system/host.ts";
import { visible } from "../../engine/base/text/text.ts";
import { treeOnDisk } from "../../engine/checkout/tree.ts";
import { CONFIG_PATHS, ConfigError } from "../../engine/config/file/parse.ts";
import { type Config, configSchema } from "../../engine/config/schema.ts";
import { freezeSettings, needsReview, type Settings } from "../../engine/config/settings.ts";
import { detectGpus } from "../../engine/evaluation/devices/hardware.ts";
import { LocalRepository } from "../../engine/local/repository.ts";
import { secretsOf } from "../../engine/sandbox/variables.ts";
import { auditMachine, machineFindings } from "../../engine/setup/doctor/audit.ts";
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
import { githubFindings } from "./github.ts";
import { metricFindings } from "./metric.ts";
import { projectFindings } from "./project.ts";
import { repairStorage, storageFindings } from "./storage.ts";

export interface DoctorOptions extends Consent {
  fix?: boolean;
  json?: boolean;
  evaluation?: string;
}

/** For a project that has no configuration yet, whose files still show what it needs. */
const UNCONFIGURED = configSchema.parse({ evaluations: { default: { edit: ["."], run: ":" } } });

interface Examined {
  findings: Finding[];
  repairs: Repaired[];
  code: number;
}

export async function doctor(context: CommandContext, options: DoctorOptions): Promise<number> {
  const flag = options.global ? "--global" : options.approve && "--approve";
  if (flag && !options.fix) throw new InputError(`${flag} goes with --fix. Add that, or leave it out.`);
  const { findings, repairs, code } = await examine(context, options);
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
  const terminal = new Terminal(process.stdout, false);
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
  // The other commands' way in refuses a damaged repository.
  const checkout = await inputOr(LocalRepository.open(context.projectDir(), context.env));
  if (checkout instanceof InputError) {
    const findings = [...(await machineFindings(`${cacheRootOf(context.env)}/any`)), blocker("git", checkout.message)];
    return { findings, repairs: [], code: EXIT.badInput };
  }
  if (options.fix) checkout.requireOutsideRound();
  const repairs = options.fix ? await repairStorage(checkout) : [];
  const storage = await storageFindings(checkout);
  const tree = await treeOnDisk(checkout.dir, context.env);
  const read = await inputOr(checkout.config("HEAD"));
  const config = read instanceof InputError ? UNCONFIGURED : read;
  const names = options.evaluation && config === read ? [options.evaluation] : Object.keys(config.evaluations);
  // With no evaluation, a task drafts one, and needs the machine, the sandbox and the agent all the same.
  const subjects = (names.length > 0 ? names : [undefined]).map(
    (name): Subject => ({
      host: checkout.host,
      settings: freezeSettings(config, name),
      tree,
      root: checkout.dir,
      cacheDir: checkout.remote.cacheDir,
    }),
  );

  let findings = await audit(subjects, config);
  const isAbsent = !CONFIG_PATHS.some((path) => tree.files.has(path));
  // A file that cannot be read may hold a policy that forbids the repair.
  if (options.fix && (config === read || isAbsent)) {
    const tried: Repair[] = [];
    // One repair can make the next possible, as python3-venv does the environment.
    for (let next = untried(findings, tried); next; next = untried(findings, tried)) {
      tried.push(next);
      repairs.push(await repairWith(context, checkout, freezeSettings(config, names[0]), next, options));
      if (repairs.at(-1)?.outcome === "done") findings = await audit(subjects, config);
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
    ...storage,
    ...(await projectFindings(checkout, tree, config, settings)),
    ...(await Promise.all(settings.map((each) => metricFindings(checkout, tree, each)))).flat(),
    ...(await githubFindings(checkout, config, settings)),
  ]);
  const outcomes = repairs.map(({ outcome }) => outcome);
  const refused = outcomes.includes("denied") || outcomes.includes("needs-approval");
  const code = outcomes.includes("failed") ? EXIT.fault : refused || findings.some(isBlocker) ? EXIT.blocked : EXIT.ok;
  return { findings, repairs, code };
}

async function audit(subjects: Subject[], config: Config): Promise<Finding[]> {
  const findings: Finding[] = [];
  const gpus = await detectGpus(subjects[0]?.host.env ?? {});
  for (const subject of subjects) {
    const needs = await needsOf(subject);
    const groups = await Promise.all([
      auditMachine(subject, needs, gpuNeedOf(subject.settings, needs.cuda, []), gpus),
      sandboxFindings(subject),
      findings.length === 0 || needsReview(subject.settings.evaluation) ? agentFindings(subject, config.budget) : [],
    ]);
    // Free memory and disk differ from one look to the next, and one look is enough.
    const isRepeat = ({ area }: Finding) => ["memory", "disk"].includes(area) && findings.length > 0;
    findings.push(...groups.flat().filter((finding) => !isRepeat(finding)));
  }
  return distinct(findings);
}

const untried = (findings: Finding[], tried: Repair[]): Finding["repair"] =>
  findings.find(
    ({ repair }) => repair && !tried.some((other) => (other.folder ?? other.title) === (repair.folder ?? repair.title)),
  )?.repair;

async function repairWith(
  { signal }: CommandContext,
  checkout: LocalRepository,
  settings: Settings,
  repair: Repair,
  consent: Consent,
): Promise<Repaired> {
  // Progress goes to standard error, so that the output of --json stays JSON.
  const phase = (command: string) => void process.stderr.write(`Running ${visible(command)}\n`);
  const { host, dir } = checkout;
  return applyRepair({ host, signal, observer: { ...SILENT, phase } }, settings, dir, repair, {
    ...consent,
    ...(await circumstancesIn(checkout)),
  });
}

const inputOr = <Value>(work: Promise<Value>): Promise<Value | InputError> =>
  work.catch((error: unknown) => {
    if (error instanceof InputError) return error;
    throw error;
  });
