import { cp, mkdir, mkdtemp, readdir, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { InputError } from "../../engine/base/errors.ts";
import { Git } from "../../engine/base/git/git.ts";
import { shippedPath } from "../../engine/base/system/host.ts";
import type { Environment } from "../../engine/base/system/process.ts";
import { oneOf } from "../../engine/config/fields.ts";
import type { CommandContext } from "../session/context.ts";
import { Terminal } from "../session/terminal.ts";

export function addExampleCommand(program: Command, { env }: CommandContext): void {
  program
    .command("example")
    .description("copy an example into a new repository: a folder of its name, or --project-dir")
    .argument("<name>", "cartpole, clean-data or fashion-mnist")
    .action(async (name: string) => {
      const dir = await copyExample(name, program.opts<{ projectDir?: string }>().projectDir ?? name, env);
      new Terminal(process.stdout).say(
        `Created ${dir}. Its README.md says what it needs. Start it there with: loopwright run --intent INTENT.md`,
      );
    });
}

/** Makes a repository of a shipped example, in `wanted` or a temporary folder, and returns its path. */
export async function copyExample(name: string, wanted: string | undefined, env: Environment): Promise<string> {
  // npm leaves every .gitignore out of a package.
  const ignores: Record<string, string> = JSON.parse(await readFile(shippedPath("dist", "gitignores.json"), "utf8"));
  const ignore = new Map(Object.entries(ignores)).get(name);
  if (ignore === undefined) throw new InputError(`There is no example "${name}". ${oneOf(Object.keys(ignores))}`);
  const dir = wanted ? resolve(wanted) : await mkdtemp(join(tmpdir(), "loopwright-demo-"));
  await mkdir(dir, { recursive: true }).catch(() => {
    throw new InputError(`The folder ${dir} cannot be made. Name another with --project-dir.`);
  });
  if ((await readdir(dir)).length > 0)
    throw new InputError(`${dir} is not empty. Name a new folder with --project-dir.`);
  await cp(shippedPath("examples", name), dir, { recursive: true });
  await writeFile(join(dir, ".gitignore"), ignore);

  const git = new Git(null, env);
  await git.text(["init", "--quiet", "--template=", "--initial-branch=main"], { cwd: dir });
  await git.text(["-c", "core.excludesFile=/dev/null", "add", "--all"], { cwd: dir });
  await git.text(
    ["-c", "core.hooksPath=/dev/null", "commit", "--quiet", "--no-gpg-sign", `--message=Add the ${name} example`],
    { cwd: dir },
  );
  return dir;
}
