// What steps may reach beyond the project, and what they were denied.
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { type Host, homeOf } from "../base/system/host.ts";
import type { Settings } from "../config/settings.ts";
import { MODEL_PORT } from "../gateway/models/gate.ts";
import { StepProxy } from "../gateway/proxy.ts";
import type { Rules } from "../gateway/rules.ts";
import { Uplink } from "../gateway/uplink.ts";
import type { Denied } from "../records/denied.ts";
import { listeningPorts } from "../sandbox/loopback.ts";
import type { Data, Sandbox } from "../sandbox/sandbox.ts";
import { type Step, type StepResult, succeeded } from "../sandbox/step.ts";
import { dataFor, namedAt, pathsCommanded, pathsOfAgents } from "./data-paths.ts";
import { mirrorsOf, PACKAGE_INDEXES } from "./mirrors.ts";
import type { Project } from "./project.ts";
import { hostsOfUrlsIn, localPortsIn, mayBeData, pathsMissedIn, wentAroundProxy } from "./pure/mentions.ts";
import { filesLoadedBy, textOf, treeAt, withoutComments } from "./tree.ts";

const MOST_NAMED = 5;
const NO_DATA: Data = { shown: [], covered: [] };

/** What a task has settled of its steps' reach. It is JSON, so that it can go with a run. */
export interface Grant {
  /** The last commit that only people wrote. The data that it names is shown, and its setup may reach any public host. */
  base: string;
  /** The public hosts that people's own code has used. */
  hosts: string[];
  /** A commit with no agent's code in it, whose runs may reach any public host too. */
  own?: string | undefined;
}

/** What one step is given beyond what its role has. */
export interface Leave {
  /** Whether it runs only what people wrote. */
  isOwn: boolean;
  /** For an agent. */
  hosts?: string[] | undefined;
}

const isAgent = (role: Step["role"]): boolean => role === "agent" || role === "reviewer";

export class Reach {
  grant: Grant | null = null;
  /** What the base commit names. */
  #named: { paths: string[]; ports: number[] } = { paths: [], ports: [] };
  #data: { code: Data; agent: Data } | null = null;
  /** The baseline does not run the holdout's scorer, so its hosts are read from its code. No other step gets them. */
  #holdoutHosts: string[] = [];

  constructor(
    private readonly host: Host,
    private readonly settings: Settings,
    private readonly sandbox: Sandbox,
  ) {}

  async take(grant: Grant, project: Project): Promise<void> {
    if (grant.base !== this.grant?.base && this.sandbox.kind !== "none") {
      this.#named = await namedAt(project, grant.base);
      this.#data = null;
      const scorer = this.settings.drafted ? undefined : this.settings.evaluation.holdout?.score;
      const tree = await treeAt(project, grant.base);
      const code = scorer && `${scorer}\n${await textOf(tree, await filesLoadedBy(tree, scorer))}`;
      this.#holdoutHosts = hostsOfUrlsIn(withoutComments(code ?? ""));
    }
    this.grant = grant;
  }

  /** What a step is shown outside the project, read-only. */
  dataFor(role: Step["role"]): Data {
    if (this.sandbox.kind === "none") return NO_DATA;
    this.#data ??= this.#findData();
    return this.#data[isAgent(role) ? "agent" : "code"];
  }

  /** Null for a step that has the machine's network, or none at all. */
  proxyFor({ role, env }: Pick<Step, "role" | "env">, leave: Leave): StepProxy | null {
    const isCutOff = this.settings.sandbox.network === false && (role === "evaluation" || role === "holdout");
    if (!this.sandbox.hasOwnNetwork || isCutOff) return null;
    return new StepProxy(this.#rulesFor(role, env, leave), new Uplink(this.host.env));
  }

  /** What the gateway refused a step, and what its failure shows that the sandbox has kept from it. */
  deniedTo(
    { role, argv, env }: Pick<Step, "role" | "argv" | "env">,
    result: StepResult,
    proxy: StepProxy | null,
  ): Omit<Denied, "key"> {
    const log = succeeded(result) || this.sandbox.kind === "none" ? "" : result.log;
    const local =
      proxy && result.hasMissedPort ? this.#portsMissed(proxy, [result.log, ...argv, ...Object.values(env)]) : [];
    const paths = pathsMissedIn(log)
      .filter((path) => existsSync(path) && this.sandbox.lacks(path, this.dataFor(role).shown))
      // A numbered file is one shard of many.
      .map((path) =>
        /\d[^/]*\.\w+$/.test(path) && mayBeData(path) && mayBeData(dirname(path)) ? dirname(path) : path,
      );
    return {
      hosts: [...new Set([...(proxy?.refused ?? []), ...local])],
      paths: [...new Set(paths)].slice(0, MOST_NAMED),
      wentAround: proxy !== null && wentAroundProxy(log),
    };
  }

  /** The ports that the machine serves and the step lacks, of those that `texts` or the project speak of. */
  #portsMissed(proxy: StepProxy, texts: string[]): string[] {
    const known = [MODEL_PORT, ...proxy.ports.map(({ port }) => port), ...localPortsIn([...proxy.refused].join(" "))];
    const served = listeningPorts().filter((port) => !known.includes(port));
    const spoken = new Set([...localPortsIn(texts.join("\n")), ...this.#named.ports]);
    return [...spoken].flatMap((port) => (served.includes(port) ? `localhost:${port}` : [])).slice(0, MOST_NAMED);
  }

  #rulesFor(role: Step["role"], env: Step["env"], { isOwn, hosts = [] }: Leave): Rules {
    if (isAgent(role)) return { named: hosts, public: [] };
    const mirrors = role === "setup" ? mirrorsOf(env) : [];
    const known = [
      ...(this.grant?.hosts ?? []),
      ...(role === "setup" ? PACKAGE_INDEXES : []),
      ...(role === "holdout" ? this.#holdoutHosts : []),
    ];
    return { named: [...this.settings.sandbox.hosts, ...mirrors], public: isOwn ? "any" : known };
  }

  #findData(): { code: Data; agent: Data } {
    const { sandbox, settings } = this;
    const { env } = this.host;
    const code = dataFor(
      [...pathsCommanded(settings, env), ...this.#named.paths],
      sandbox,
      homeOf(env),
      sandbox.readable,
    );
    const own = dataFor(pathsOfAgents(settings), sandbox, homeOf(env));
    return { code, agent: { shown: [...code.shown, ...own.shown], covered: [...code.covered, ...own.covered] } };
  }
}
