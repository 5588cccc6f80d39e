import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { LEAST_GIT } from "../../base/git/git.ts";
import { findProgram, probe } from "../../base/system/process.ts";
import { jsonIn } from "../../base/text/formats.ts";
import { isBefore, listSome, oneLine } from "../../base/text/text.ts";
import { textsIn } from "../../checkout/tree.ts";
import { blocker, type Finding, ok, type Repair, warning } from "./pure/finding.ts";
import type { NeededProgram } from "./pure/needs.ts";
import { aptRepair, notStarted, plainVariables, type Subject } from "./subject.ts";

const DEBIAN_PACKAGES: Record<string, string> = {
  python3: "python3",
  java: "default-jre-headless",
  javac: "default-jdk-headless",
  mvn: "maven",
  node: "nodejs",
  npm: "npm",
};

export const versionIn = (output: string): string => /\d+(\.\d+)+|(?<=version ")\d+/.exec(output)?.[0] ?? "";

export async function gitFindings({ host, tree }: Subject): Promise<Finding[]> {
  const env = plainVariables(host);
  const version = versionIn((await probe(["git", "--version"], env))?.stdout ?? "");
  const findings = [
    isBefore(version, LEAST_GIT)
      ? blocker("git", `git ${version} is too old.`, `Install git ${LEAST_GIT} or newer.`)
      : ok("git", `git ${version}`),
  ];
  const attributes = await textsIn(
    tree,
    [...tree.files.keys()].filter((path) => /(^|\/)\.gitattributes$/.test(path)),
  );
  if (![...attributes.values()].some((text) => /^[^#\n]*\sfilter=lfs/m.test(text))) return findings;
  const lfs = await probe(["git", "lfs", "version"], env);
  return [
    ...findings,
    lfs?.ok
      ? ok("git", `git-lfs ${versionIn(lfs.stdout)}`)
      : blocker(
          "git",
          "The project uses Git LFS, which is not installed.",
          "Install git-lfs.",
          aptRepair(host, "git-lfs"),
        ),
  ];
}

export async function programFindings(subject: Subject, { name, area, certain }: NeededProgram): Promise<Finding[]> {
  const { host, settings } = subject;
  const untrusted = notStarted(subject, area, name);
  if (untrusted) return [untrusted];
  const env = plainVariables(host, ["DOCKER_HOST"]);
  const failure = certain ? blocker : warning;
  const answer = await probe([name, /^javac?$/.test(name) ? "-version" : "--version"], env, host.projectDir ?? "/");
  if (!answer) {
    const debian = DEBIAN_PACKAGES[name];
    const fix =
      name === "python" && findProgram("python3", env)
        ? 'Write "python3", or activate the environment that has "python".'
        : "Install it, or put it on PATH.";
    return [
      failure(area, `The project runs ${name}, which is not on PATH.`, fix, debian ? aptRepair(host, debian) : null),
    ];
  }
  // This is only a warning, since a version manager's shim may fail here and still work in a task.
  if (!answer.ok) return [warning(area, `${name} does not start: ${oneLine(answer.output, 200)}`, "Install it again.")];

  const findings = [ok(area, `${name} ${versionIn(answer.output)}, ${findProgram(name, env)}`)];
  if (name !== "docker" && name !== "podman") return findings;
  if (settings.sandbox.kind !== "none") {
    const fix = `Run the code directly, or set "sandbox: { kind: none }".`;
    return [...findings, warning(area, `The sandbox hides the socket and the storage that ${name} needs.`, fix)];
  }
  const engine = await probe([name, "info"], env);
  if (engine?.ok) return findings;
  const said = oneLine(engine?.output.split("\n").findLast((line) => /error|cannot|denied/i.test(line)) ?? "", 200);
  return [
    ...findings,
    failure(area, `${name} cannot reach its engine. ${said}`, "Start it, and let this user use it."),
  ];
}

const packageSchema = z.object({
  dependencies: z.record(z.string(), z.unknown()).optional(),
  devDependencies: z.record(z.string(), z.unknown()).optional(),
});

/** Checks node_modules, unless there is a `setup` command, with which each task installs its own packages. */
export async function nodePackageFindings({ tree, root, settings }: Subject): Promise<Finding[]> {
  const text = (await textsIn(tree, ["package.json"])).get("package.json");
  if (text === undefined || settings.setup !== undefined) return [];
  const manifest = packageSchema.safeParse(jsonIn(text)).data;
  if (!manifest) return [warning("node", "package.json cannot be read.", "Correct its JSON.")];
  const names = Object.keys({ ...manifest.dependencies, ...manifest.devDependencies });
  const missing = names.filter((name) => !existsSync(join(root, "node_modules", name)));
  if (missing.length === 0) return names.length > 0 ? [ok("node", "node_modules has every dependency.")] : [];
  const command = tree.files.has("pnpm-lock.yaml")
    ? ["pnpm", "install", "--frozen-lockfile"]
    : tree.files.has("yarn.lock")
      ? ["yarn", "install", "--frozen-lockfile"]
      : ["npm", ...(tree.files.has("package-lock.json") ? ["ci"] : ["install", "--no-package-lock"]), "--no-audit"];
  const repair: Repair = {
    title: "Install the dependencies into node_modules",
    action: "install-packages",
    commands: [command],
    folder: "node_modules",
  };
  const fix = `Add "setup: ${command.join(" ")}", or run loopwright doctor --fix and name node_modules in sandbox.read.`;
  return [warning("node", `node_modules lacks ${listSome(missing)}.`, fix, repair)];
}
