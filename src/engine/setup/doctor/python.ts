import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { entriesOf, isWithin } from "../../base/system/disk.ts";
import { findProgram, probe } from "../../base/system/process.ts";
import { jsonIn } from "../../base/text/formats.ts";
import { listSome } from "../../base/text/text.ts";
import { type Tree, textsIn } from "../../checkout/tree.ts";
import { blocker, type Finding, note, ok, warning } from "./pure/finding.ts";
import { commandWords } from "./pure/needs.ts";
import { type Builders, CONDA_PROGRAMS, type PythonPlan, pythonPlanOf, pythonRepair } from "./pure/python.ts";
import { aptRepair, notStarted, plainVariables, type Subject } from "./subject.ts";

const AREA = "python";
const FIX = "Run loopwright doctor --fix.";

export async function pythonFindings(subject: Subject): Promise<Finding[]> {
  const { host, settings, tree } = subject;
  const plan = pythonPlanOf(settings, (path) => tree.files.has(path));
  if (!plan) return [];
  const wanted = await wantedBy(tree, plan.manifest);
  const program = findProgram(plan.program, host.env) ?? findProgram("python3", host.env);
  const started = [program ?? [], join(subject.root, plan.folder, "bin/python"), plan.condaName ? CONDA_PROGRAMS : []];
  const untrusted = started.flat().flatMap((name) => notStarted(subject, AREA, name) ?? []);
  if (untrusted.length > 0) return untrusted;
  const system = program ? await surveyInterpreter(subject, program, wanted) : null;
  const builders: Builders = {
    python: program && system ? { program, ...system } : null,
    has: (name) => findProgram(name, host.env) !== null,
  };
  if (plan.condaName) return namedCondaFindings(subject, plan, builders);
  const findings = system ? setupFindings(subject, system) : [];
  // A runner has no environment of the person's to check, only the one that setup builds.
  if (settings.setup !== undefined && host.projectDir === null) return findings;
  if (!plan.usesFolder && !plan.manifest) return findings;
  return [...findings, ...(await environmentFindings(subject, plan, wanted, system, builders))];
}

/** Warns of a `setup` command that will fail with this Python. */
function setupFindings({ host, settings: { setup = "" } }: Subject, system: Interpreter): Finding[] {
  if (/\bpython[\d.]* -m venv (?!.*--without-pip)/.test(setup) && !system.ensurepip) {
    const text = "setup makes a virtual environment, and this Python has no ensurepip.";
    return [warning(AREA, text, "Install python3-venv.", aptRepair(host, "python3-venv"))];
  }
  const intoSystem =
    commandWords(setup).some((word) => /^(pip3?|python[\d.]*)$/.test(word)) &&
    /\bpip3? install\b/.test(setup) &&
    !/venv|activate|--target|--prefix|--break-system-packages|\buv\b/.test(setup);
  if (!intoSystem || !system.managed) return [];
  const fix = 'Write "setup: python3 -m venv .venv && .venv/bin/pip install ...", and run .venv/bin/python.';
  return [warning(AREA, "setup installs into a Python that is externally managed, which pip refuses.", fix)];
}

async function environmentFindings(
  subject: Subject,
  plan: PythonPlan,
  wanted: Wanted,
  system: Interpreter | null,
  builders: Builders,
): Promise<Finding[]> {
  const { host, settings, root, tree } = subject;
  const { folder, manifest, usesFolder } = plan;
  const path = join(root, folder);
  if (tree.files.has(`${folder}/bin/python`) && !existsSync(join(path, "pyvenv.cfg"))) return [];
  const own = await surveyInterpreter(subject, join(path, "bin/python"), wanted);
  const isEnvironment = ["pyvenv.cfg", "conda-meta"].some((mark) => existsSync(join(path, mark)));
  const bySetup = settings.setup !== undefined;
  const isFatal = plan.needsFolder && !bySetup;
  const onPath = isWithin(findProgram(plan.program, host.env) ?? "", path);
  // Whether a task runs a Python from PATH that is not the one in the project's environment.
  const usesSystem = !usesFolder && !bySetup && !onPath;
  const lacks = ({ missing, wants, version }: Interpreter) =>
    listSome([...(wants ? [`Python ${wants} (it is ${version})`] : []), ...missing]);

  const findings: Finding[] = [];
  if (usesSystem && system && !lacks(system) && manifest !== "setup.py" && plan.manager !== "conda")
    return system.checked > 0 ? [ok(AREA, `${plan.program} has what ${manifest} asks for.`)] : [];
  if (usesSystem && system && lacks(system)) {
    const text = `The evaluation runs ${plan.program} from PATH, which lacks ${lacks(system)}${system.managed ? " and is externally managed" : ""}.`;
    const fix = `Use ${folder}: activate it, or write ${folder}/bin/python in the commands and name ${folder} in sandbox.read.`;
    findings.push(warning(AREA, text, fix));
  }

  if (
    own &&
    !lacks(own) &&
    (manifest === "setup.py" || (manifest && own.checked === 0 && ["conda", "poetry"].includes(plan.manager)))
  ) {
    // Only the installer can tell whether these are met, so --fix asks it each time.
    const text = `${folder} has Python ${own.version}. Its packages were not compared with ${manifest}.`;
    findings.push(note(AREA, text, undefined, pythonRepair(plan, own, builders)));
  } else if (own) {
    const repair = own.missing.length > 0 ? pythonRepair(plan, own, builders) : null;
    const fix = repair ? FIX : `Make ${folder} again, with another Python.`;
    findings.push(
      lacks(own)
        ? (bySetup ? note : warning)(AREA, `${folder} lacks ${lacks(own)}.`, fix, repair)
        : ok(AREA, `${folder} has Python ${own.version}${own.checked > 0 ? ` and what ${manifest} asks for` : ""}.`),
    );
  } else {
    const report = isFatal ? blocker : bySetup || usesSystem ? note : warning;
    const text = `${folder} ${isEnvironment ? "no longer starts" : "is missing"}.${bySetup ? " Tasks build their own with setup." : ""}`;
    const repair = pythonRepair(plan, isEnvironment ? "broken" : "missing", builders);
    if (host.projectDir === null) findings.push(report(AREA, text, "Add a setup command that builds it."));
    else if (!isEnvironment && entriesOf(path).some((name) => name !== ".gitignore"))
      findings.push(report(AREA, `${folder} holds files, but no environment.`, `Move it away. ${FIX}`));
    else if (repair) findings.push(report(AREA, text, FIX, repair));
    else if (plan.manager === "venv")
      findings.push(report(AREA, text, `Install python3-venv or uv. ${FIX}`, aptRepair(host, "python3-venv")));
    else findings.push(report(AREA, text, `Install ${plan.manager}. ${FIX}`));
  }

  const shown = [...settings.sandbox.read, ...settings.sandbox.write].some(
    (entry) => isWithin(path, join(root, entry).replace(/\/$/, "")) || isWithin(path, entry),
  );
  if (own && usesFolder && !bySetup && !shown && !(onPath && settings.sandbox.kind !== "none")) {
    const fix =
      plan.manager === "uv" ? 'Add "setup: uv sync".' : `Add "sandbox: { read: [${folder}] }", or build it in setup.`;
    const report = isFatal && !host.env.VIRTUAL_ENV ? blocker : warning;
    findings.push(report(AREA, `The evaluation runs in a clean checkout, which has no ${folder}.`, fix));
  }
  return findings;
}

async function namedCondaFindings(
  { host, settings }: Subject,
  plan: PythonPlan,
  builders: Builders,
): Promise<Finding[]> {
  const conda = CONDA_PROGRAMS.find(builders.has);
  if (!conda || settings.setup !== undefined) return [];
  const listing = await probe([conda, "env", "list", "--json"], plainVariables(host, [/^(CONDA|MAMBA)_/]));
  if (!listing?.ok)
    return [warning(AREA, `${conda} cannot list its environments.`, `See what "${conda} env list" says.`)];
  const prefixes = z.object({ envs: z.array(z.string()) }).safeParse(jsonIn(listing.stdout)).data?.envs ?? [];
  if (plan.condaName === "base" || prefixes.some((prefix) => basename(prefix) === plan.condaName))
    return [ok(AREA, `The conda environment ${plan.condaName} exists.`)];
  const text = `${conda} has no environment called ${plan.condaName}.`;
  return [warning(AREA, text, "Create it, or correct the name.", pythonRepair(plan, "missing", builders))];
}

async function wantedBy(tree: Tree, manifest: string | null): Promise<Wanted> {
  if (manifest === "pyproject.toml")
    return { requirements: [], pyproject: (await textsIn(tree, [manifest])).get(manifest) ?? "" };
  const requirements: string[] = [];
  const files = new Set<string>(manifest === "requirements.txt" ? [manifest] : []);
  for (const file of files) {
    const text = (await textsIn(tree, [file])).get(file) ?? "";
    for (const raw of text.replaceAll("\\\n", " ").split("\n")) {
      const line = raw.replace(/(^|\s)#.*|\s--(hash|config-settings).*/, "").trim();
      const included = /^(?:-r|--requirement)[ =]*(\S+)/.exec(line)?.[1];
      if (included) files.add(join(dirname(file), included));
      // A path or a bare address has no name to look for.
      else if (/^\w[\w.-]*\s*($|[[(<>=!~;@])/.test(line) && !/\.(whl|tar\.gz)$/.test(line)) requirements.push(line);
    }
  }
  return { requirements, pyproject: "" };
}

/**
 * Runs in the project's interpreter, which alone knows its markers and packages. It reads their metadata and imports
 * none of them. PYTHONPATH is only searched for metadata, since a project's own json.py or sitecustomize.py on it would
 * otherwise run. Without a parser for requirements it goes by names, and skips those that have a condition.
 */
const SURVEY = String.raw`
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import importlib, importlib.util, json, os, re, sysconfig
from importlib import metadata

def first(*names):
    for name in names:
        try:
            return importlib.import_module(name)
        except Exception:
            pass

given = json.load(sys.stdin)
wanted, python = given["requirements"], ""
toml = first("tomllib", "tomli", "pip._vendor.tomli")
if toml and given["pyproject"]:
    try:
        project = toml.loads(given["pyproject"]).get("project", {})
    except ValueError:
        project = {}
    wanted, python = wanted + project.get("dependencies", []), project.get("requires-python", "")
parser = first("packaging.requirements", "pip._vendor.packaging.requirements")

searched = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry] + sys.path

def unmet(line):
    try:
        requirement = parser.Requirement(line) if parser else None
    except ValueError:
        return None
    if (requirement.marker and not requirement.marker.evaluate()) if requirement else ";" in line:
        return None
    name = re.match(r"[\w.-]+", line).group()
    version = next((found.version for found in metadata.distributions(name=name, path=searched)), None)
    if version is None:
        return name
    if requirement and not requirement.specifier.contains(version, prereleases=True):
        return "%s%s (it has %s)" % (name, requirement.specifier, version)

version = "%d.%d.%d" % sys.version_info[:3]
has = lambda name: importlib.util.find_spec(name) is not None
isolated = sys.prefix != sys.base_prefix
print(json.dumps({
    "version": version,
    "wants": python if parser and python and not parser.Requirement("python" + python).specifier.contains(version) else None,
    "managed": not isolated and os.path.exists(os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")),
    "ensurepip": has("ensurepip"),
    "pip": has("pip"),
    "checked": len(wanted),
    "missing": [name for name in map(unmet, wanted) if name],
}))
`;

const interpreterSchema = z.object({
  version: z.string(),
  /** The project's `requires-python`, if this version is outside it. */
  wants: z.string().nullable(),
  /** The system owns its packages, and pip refuses to add any. */
  managed: z.boolean(),
  ensurepip: z.boolean(),
  pip: z.boolean(),
  /** How many requirements it was compared with. */
  checked: z.int(),
  missing: z.array(z.string()),
});
export type Interpreter = z.infer<typeof interpreterSchema>;

export interface Wanted {
  requirements: string[];
  pyproject: string;
}

/** Null if the program is missing or does not run. */
async function surveyInterpreter({ host }: Subject, program: string, wanted: Wanted): Promise<Interpreter | null> {
  const answer = await probe(
    [program, "-B", "-E", "-c", SURVEY],
    plainVariables(host),
    host.projectDir ?? "/",
    JSON.stringify(wanted),
  );
  return interpreterSchema.safeParse(jsonIn(answer?.stdout.trim().split("\n").at(-1) ?? "")).data ?? null;
}
