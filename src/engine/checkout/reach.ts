// What steps may reach beyond the project, and what they were denied.
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { type Context, homeOf } from "../base/system/host.ts";
import type { Secrets } from "../base/text/secrets.ts";
import type { Settings } from "../config/settings.ts";
import { MODEL_PORT } from "../gateway/models/gate.ts";
import { StepProxy } from "../gateway/proxy.ts";
import type { Rules } from "../gateway/rules.ts";
import { Uplink } from "../gateway/uplink.ts";
import { type Denied, describeDenied } from "../records/denied.ts";
import { listeningPorts } from "../sandbox/loopback.ts";
import type { Port } from "../sandbox/ports.ts";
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
export interface ReachGrant {
  /** The last commit that only people wrote. The data that it names is shown, and its setup may reach any public host. */
  base: string;
  /** The public hosts that people's own code has used. */
  hosts: string[];
  /** A commit with no agent's code in it, whose runs may reach any public host too. */
  own?: string | undefined;
}

/** What an agent's step has in place of the project's hosts. */
export interface AgentReach {
  key: Denied["key"];
  hosts: string[];
  /** Its way to the model. */
  ports: Port[];
  /** Hosts that its program tries and does not need, so their refusal is no news. */
  needless: string[];
}

/** What came of a step's reaching out. Its secrets are masked. */
export interface Traffic {
  /** The public hosts that it used without their being named. */
  reached: string[];
  /** Whether it got through to any host. */
  hasConnected: boolean;
  denied: Denied;
}

/** The checkout whose steps these are. */
interface Owner {
  context: Context;
  settings: Settings;
  project: Project;
  sandbox: Sandbox;
  secrets: Secrets;
}

const isAgent = (role: Step["role"]): boolean => role === "agent" || role === "reviewer";

export class Reach {
  #grant: ReachGrant | null = null;
  /** The refusals that the person has heard of. */
  readonly #told = new Set<string>();
  /** What the base commit names. */
  #named: { paths: string[]; ports: number[] } = { paths: [], ports: [] };
  #data: { code: Data; agent: Data } | null = null;
  /** The baseline does not run the holdout's scorer, so its hosts are read from its code. No other step gets them. */
  #holdoutHosts: string[] = [];

  constructor(private readonly owner: Owner) {}

  async take(grant: ReachGrant): Promise<void> {
    const { project } = this.owner;
    if (grant.base !== this.#grant?.base && this.owner.sandbox.kind !== "none") {
      this.#named = await namedAt(project, grant.base);
      this.#data = null;
      const scorer = this.owner.settings.drafted ? undefined : this.owner.settings.evaluation.holdout?.score;
      const tree = await treeAt(project, grant.base);
      const code = scorer && `${scorer}\n${await textOf(tree, await filesLoadedBy(tree, scorer))}`;
      this.#holdoutHosts = hostsOfUrlsIn(withoutComments(code ?? ""));
    }
    this.#grant = grant;
  }

  /** Starts from what `other` has found, which has the same project and settings. */
  adopt(other: Reach): void {
    this.#grant = other.#grant;
    this.#named = other.#named;
    this.#data = other.#data;
    this.#holdoutHosts = other.#holdoutHosts;
  }

  /** What a step is shown outside the project, read-only. */
  dataFor(role: Step["role"]): Data {
    if (this.owner.sandbox.kind === "none") return NO_DATA;
    this.#data ??= this.#findData();
    return this.#data[isAgent(role) ? "agent" : "code"];
  }

  /** `commit` is the one that is checked out. Null for a step that has the machine's network, or none at all. */
  async proxyFor(
    { role, env }: Pick<Step, "role" | "env">,
    commit: string | undefined,
    agent?: AgentReach,
  ): Promise<StepProxy | null> {
    const { settings, sandbox, context } = this.owner;
    const isCutOff = settings.sandbox.network === false && (role === "evaluation" || role === "holdout");
    if (!sandbox.hasOwnNetwork || isCutOff) return null;
    const rules = isAgent(role) ? { named: agent?.hosts ?? [], public: [] } : await this.#rulesFor(role, env, commit);
    return new StepProxy(rules, new Uplink(context.host.env));
  }

  /** The person is told of each new refusal at once, since a step that goes on without may spoil a whole night. */
  accountOf(step: Step, result: StepResult, proxy: StepProxy | null, agent?: AgentReach): Traffic {
    const { secrets, context } = this.owner;
    const masked = (list: Iterable<string>) => [...list].map((text) => secrets.mask(text));
    const found = this.#deniedTo(step, result, proxy);
    const hosts = masked(found.hosts.filter((host) => !agent?.needless.includes(host)));
    const denied = { ...found, key: agent?.key ?? "sandbox", hosts, paths: masked(found.paths) };
    const words = describeDenied(denied);
    if (words && !this.#told.has(words)) context.observer.notice(words);
    this.#told.add(words);
    return { denied, reached: masked(proxy?.reached ?? []), hasConnected: proxy?.hasConnected ?? false };
  }

  /** What the gateway refused a step, and what its failure shows that the sandbox has kept from it. */
  #deniedTo({ role, argv, env }: Step, result: StepResult, proxy: StepProxy | null): Omit<Denied, "key"> {
    const log = succeeded(result) || this.owner.sandbox.kind === "none" ? "" : result.log;
    const local =
      proxy && result.hasMissedPort ? this.#portsMissed(proxy, [result.log, ...argv, ...Object.values(env)]) : [];
    const paths = pathsMissedIn(log)
      .filter((path) => existsSync(path) && this.owner.sandbox.lacks(path, this.dataFor(role).shown))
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

  async #rulesFor(role: Step["role"], env: Step["env"], commit: string | undefined): Promise<Rules> {
    const mirrors = role === "setup" ? mirrorsOf(env) : [];
    const known = [
      ...(this.#grant?.hosts ?? []),
      ...(role === "setup" ? PACKAGE_INDEXES : []),
      ...(role === "holdout" ? this.#holdoutHosts : []),
    ];
    return {
      named: [...this.owner.settings.sandbox.hosts, ...mirrors],
      public: (await this.#isOwn(role, commit)) ? "any" : known,
    };
  }

  /** Whether a step would run only what people wrote. Setup runs before any edits are applied. */
  async #isOwn(role: Step["role"], commit: string | undefined): Promise<boolean> {
    const { project } = this.owner;
    if (!this.#grant || !commit) return false;
    if (commit === this.#grant.own) return true;
    return role === "setup" && (await project.treeOf(commit)) === (await project.treeOf(this.#grant.base));
  }

  #findData(): { code: Data; agent: Data } {
    const { sandbox, settings, context } = this.owner;
    const { env } = context.host;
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
