import type { Octokit } from "@octokit/rest";
import type { Environment } from "../../ledger/git.ts";
import { type Remote, remoteAt } from "../../ledger/remote.ts";
import { createClient, unlessMissing } from "./client.ts";

/** Which GitHub, and what this process has to work with. */
export interface Site {
  apiUrl: string;
  serverUrl: string;
  cacheRoot: string;
  env: Environment;
}

export function siteOf(env: Environment, cacheRoot: string): Site {
  const trimmed = (url: string) => url.replace(/\/+$/, "");
  const serverUrl = trimmed(env.GITHUB_SERVER_URL || "https://github.com");
  const apiUrl = trimmed(
    env.GITHUB_API_URL || (serverUrl === "https://github.com" ? "https://api.github.com" : `${serverUrl}/api/v3`),
  );
  return { apiUrl, serverUrl, cacheRoot, env };
}

/** One repository, through one token. It is made anew for each event, so what it remembers cannot go stale. */
export class Repository {
  readonly octokit: Octokit;
  readonly name: { owner: string; repo: string };
  readonly webUrl: string;
  readonly remote: Remote;
  readonly #writers = new Map<string, boolean>();
  #defaultBranch: string | undefined;

  constructor(
    site: Site,
    fullName: string,
    token: string,
    /** The login of the hosted app, when that is who we are. */
    readonly bot: string | null,
  ) {
    const [owner = "", repo = ""] = fullName.split("/");
    this.name = { owner, repo };
    this.octokit = createClient(site.apiUrl, token);
    this.webUrl = `${site.serverUrl}/${fullName}`;
    this.remote = remoteAt(`${this.webUrl}.git`, site.cacheRoot, site.env, token);
  }

  async defaultBranch(): Promise<string> {
    this.#defaultBranch ??= (await this.octokit.rest.repos.get(this.name)).data.default_branch;
    return this.#defaultBranch;
  }

  /** Only people with write access steer. `author_association` is no right, so GitHub is asked. */
  async isWriter(user: { login: string; type?: string | undefined } | null | undefined): Promise<boolean> {
    if (!user || user.type === "Bot") return false;
    const known = this.#writers.get(user.login);
    if (known !== undefined) return known;
    const reply = await unlessMissing(
      this.octokit.rest.repos.getCollaboratorPermissionLevel({ ...this.name, username: user.login }),
    );
    const writes = reply?.data.permission === "admin" || reply?.data.permission === "write";
    this.#writers.set(user.login, writes);
    return writes;
  }
}
