import { cp, mkdir, mkdtemp, readdir } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { shippedPath } from "../action/host.ts";
import { InputError } from "../core/errors.ts";
import { type Environment, Git } from "../ledger/git.ts";

/** Makes a scratch repository of the CartPole example, in `wanted` or a temporary folder, and returns its path. */
export async function createDemo(wanted: string | undefined, env: Environment): Promise<string> {
  const dir = wanted ? resolve(wanted) : await mkdtemp(join(tmpdir(), "loopwright-demo-"));
  await mkdir(dir, { recursive: true });
  if ((await readdir(dir)).length > 0)
    throw new InputError(`${dir} is not empty. Give the demo a new folder, or leave out --project-dir.`);
  await cp(shippedPath("examples", "cartpole"), dir, { recursive: true });

  const git = new Git(null, env);
  await git.text(["init", "--quiet", "--template=", "--initial-branch=main"], { cwd: dir });
  await git.text(["-c", "core.excludesFile=/dev/null", "add", "--all"], { cwd: dir });
  await git.text(
    ["-c", "core.hooksPath=/dev/null", "commit", "--quiet", "--no-gpg-sign", "--message=Add the CartPole example"],
    { cwd: dir },
  );
  return dir;
}
