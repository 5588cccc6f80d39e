import { z } from "zod";
import { probe } from "../../base/system/process.ts";
import { jsonIn } from "../../base/text/formats.ts";
import { plainVariables, type Subject } from "./subject.ts";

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
export async function surveyInterpreter(
  { host }: Subject,
  program: string,
  wanted: Wanted,
): Promise<Interpreter | null> {
  const answer = await probe(
    [program, "-B", "-E", "-c", SURVEY],
    plainVariables(host),
    host.projectDir ?? "/",
    JSON.stringify(wanted),
  );
  return interpreterSchema.safeParse(jsonIn(answer?.stdout.trim().split("\n").at(-1) ?? "")).data ?? null;
}
