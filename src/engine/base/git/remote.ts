import { createHash } from "node:crypto";
import { basename, join } from "node:path";
import { BlockedError, type Obstacle } from "../errors.ts";
import type { Environment } from "../system/process.ts";
import { oneLine } from "../text/text.ts";
import { configVariables } from "./git.ts";

/** A repository to fetch from and push to, and this machine's cache of it. */
export interface Remote {
  /** An address on a server, or the path of a local repository. */
  url: string;
  /** What git needs to reach it. Credentials live only here, never on disk. */
  env: Environment;
  cacheDir: string;
}

export function remoteAt(url: string, cacheRoot: string, env: Environment, token?: string): Remote {
  const name = basename(url.replace(/\/?\.git$/, ""))
    .replace(/[^\w.-]/g, "_")
    .slice(0, 40);
  const cacheDir = join(cacheRoot, `${name}-${createHash("sha256").update(url).digest("hex").slice(0, 12)}`);
  if (token === undefined) return { url, env, cacheDir };

  const { origin, hostname } = new URL(url);
  const settings: [string, string][] = [
    [`http.${origin}/.extraheader`, `Authorization: basic ${btoa(`x-access-token:${token}`)}`],
    // Submodules on the same host are reached with the token, however .gitmodules spells their address.
    [`url.${origin}/.insteadOf`, `git@${hostname}:`],
    [`url.${origin}/.insteadOf`, `ssh://git@${hostname}/`],
    ["credential.helper", ""],
  ];
  return { url, cacheDir, env: { ...env, ...configVariables(env, settings) } };
}

export const branchInTheWay = (name: string): Obstacle => ({
  reason: `A branch is called ${name}, and git cannot hold that beside a task's branches, ${name}/*.`,
  fix: `Rename it, as with "git branch -m ${name} my-${name.replace("/", "-")}".`,
});

/** The remote turned a push down for a reason of its own, such as a ruleset. */
export class PushRefused extends BlockedError {
  constructor(output: string) {
    const lines = output.split(/\r?\n/).map((line) => line.trimEnd());
    const said = lines
      .filter((line) => /^remote: *\S/.test(line) && !/Resolving deltas/.test(line))
      .map((line) => line.slice(7));
    const refs = lines.filter((line) => line.startsWith("!")).map((line) => line.replace(/^!\t[^:]*:/, ""));
    // GitHub does not say which branch it is.
    const [clash, name = "loopwright"] =
      /'refs\/heads\/(\S+)' exists; cannot create|directory file conflict/.exec(output) ?? [];
    super(
      clash
        ? { ...branchInTheWay(name), fix: `Rename ${name} on the remote.` }
        : /currently checked out/.test(output)
          ? {
              reason: "The task's branch is checked out, so it cannot be moved.",
              fix: "Check out another branch, or use git checkout --detach, then resume.",
            }
          : {
              reason: `The remote refused the push: ${oneLine([...said, ...refs].join(" ") || output, 700)}`,
              fix: "Let Loopwright write the branches loopwright/** and the refs refs/loopwright/**: exempt them from the rule, and give the workflow contents: write. A finished result waits on the runner.",
            },
    );
  }
}
