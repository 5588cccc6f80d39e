import { messageOf } from "../base/errors.ts";
import { type Git, LS_TREE } from "../base/git/git.ts";
import { FRONT_MATTER } from "../base/text/formats.ts";
import { head, oneLine, visible } from "../base/text/text.ts";
import type { Project } from "../checkout/project.ts";
import { FetchedStore } from "../ledger/fetched-store.ts";
import type { Layer } from "../records/memory.ts";
import { shortSha } from "../records/refs.ts";
import type { TaskState } from "../state/state.ts";
import { repositoryAt } from "./elsewhere.ts";
import { CATALOGUE_FILE, enabledIn, PLUGIN_SETTINGS_FILE, type Plugin, pluginsIn } from "./pure/recall/capability.ts";

const MOST_SKILLS = 40;
const ABOUT_BYTES = 1500;
/** Loopwright's own skills are in every brief that needs them. */
const OURS = /(^|\/)(\.github\/actions|node_modules|skills\/loopwright)\//;

export interface Candidate {
  name: string;
  about: string;
  /** The repository and commit. */
  from: string;
  /** Whether using it brings in something that the project has not enabled. */
  installs: boolean;
  /** Its instructions, or null if it has none that can be given as text. */
  read(): Promise<string | null>;
}

/** What one layer holds, and the places that could not be looked at. `none` says why there was nowhere to look. */
export type Listing = { candidates: Candidate[]; failures: string[] } | { none: string };

/** One commit of a repository. */
class Tree {
  constructor(
    private readonly git: Git,
    private readonly commit: string,
    readonly name: string,
  ) {}

  get from(): string {
    return `${this.name} at ${shortSha(this.commit)}`;
  }

  async read(path: string): Promise<string | undefined> {
    return (await this.git.read([`${this.commit}:${path}`]))[0]?.toString();
  }

  async skills(folder = ""): Promise<{ path: string; text: string }[]> {
    const all = await this.git.list([...LS_TREE, "-r", "-z", "--name-only", this.commit]);
    const paths = all
      .filter((path) => path.startsWith(folder) && /^(.*\/)?SKILL\.md$/.test(path) && !OURS.test(path))
      .slice(0, MOST_SKILLS);
    const texts = await this.git.read(paths.map((path) => `${this.commit}:${path}`));
    return paths.map((path, at) => ({ path, text: String(texts[at] ?? "") }));
  }
}

/** Lists each layer when it is asked, so a search that ends early fetches nothing for the later ones. */
export class Layers {
  reachedOutside = false;
  readonly #own: Tree;
  readonly #fetched = new Map<string, Promise<Tree>>();

  constructor(
    private readonly project: Project,
    private readonly task: TaskState,
  ) {
    this.#own = new Tree(project.git, task.base.sha, "this repository");
  }

  async list(layer: Layer): Promise<Listing> {
    const { marketplaces, projects } = this.task.settings.memory;
    await this.project.snapshot(this.task.base.sha);
    const enabled = enabledIn(await this.#own.read(PLUGIN_SETTINGS_FILE));
    switch (layer) {
      case "enabled plugins":
        return enabled.length === 0 ? { none: `${PLUGIN_SETTINGS_FILE} enables none` } : this.#enabled(enabled);
      case "official plugins":
        if (marketplaces.length === 0) return { none: "memory.marketplaces names none" };
        return this.#outside(marketplaces, async (tree) =>
          (await pluginsOf(tree, true)).filter(({ name }) => !enabled.includes(name)),
        );
      case "local skills":
        return { candidates: await skillsOf(this.#own, false), failures: [] };
      case "trusted projects":
        if (projects.length === 0) return { none: "memory.projects names none" };
        return this.#outside(projects, async (tree) => {
          const skills = await skillsOf(tree, true);
          const readme = skills.length > 0 ? undefined : await tree.read("README.md");
          return readme ? [textCandidate(tree.name, readme, tree, true)] : skills;
        });
    }
  }

  async #enabled(enabled: string[]): Promise<Listing> {
    const own = (await this.#own.read(CATALOGUE_FILE)) ? await pluginsOf(this.#own, false) : [];
    const missingFrom = (known: Candidate[]) => enabled.filter((name) => !known.some((plugin) => plugin.name === name));
    const { marketplaces } = this.task.settings.memory;
    const outside = await this.#outside(missingFrom(own).length > 0 ? marketplaces : [], (tree) =>
      pluginsOf(tree, false),
    );
    const candidates = [...own, ...outside.candidates].filter(({ name }) => enabled.includes(name));
    const missing = missingFrom(candidates).map(
      (name) => `${name} is in no marketplace that memory.marketplaces names`,
    );
    return { candidates, failures: [...outside.failures, ...missing] };
  }

  async #outside(names: string[], list: (tree: Tree) => Promise<Candidate[]>) {
    const candidates: Candidate[] = [];
    const failures: string[] = [];
    for (const name of names) {
      const tree = this.#fetched.get(name) ?? this.#fetch(name);
      this.#fetched.set(name, tree);
      try {
        candidates.push(...(await list(await tree)));
      } catch (error) {
        failures.push(`${name}: ${oneLine(messageOf(error), 160)}`);
      }
    }
    return { candidates, failures };
  }

  async #fetch(name: string): Promise<Tree> {
    const store = new FetchedStore(repositoryAt(name, this.project.remote), "tip");
    const commit = await store.fetch("HEAD");
    this.reachedOutside = true;
    if (commit === null) throw new Error("it is empty");
    return new Tree(store.git, commit, name);
  }
}

/** A skill's name and description come first in its file, so its start says what it is about. */
function textCandidate(name: string, text: string, { from }: Tree, installs: boolean): Candidate {
  const about = FRONT_MATTER.exec(visible(text))?.[1]?.replace(/^[\w-]+:/gm, "") ?? text;
  return { name: oneLine(name, 160), about: head(about, ABOUT_BYTES), from, installs, read: async () => text };
}

async function skillsOf(tree: Tree, installs: boolean): Promise<Candidate[]> {
  return (await tree.skills()).map(({ path, text }) =>
    textCandidate(installs ? `${tree.name}/${path}` : path, text, tree, installs),
  );
}

async function pluginsOf(tree: Tree, installs: boolean): Promise<Candidate[]> {
  const plugins = pluginsIn(await tree.read(CATALOGUE_FILE));
  if (!plugins) throw new Error(`${tree.name} has no readable ${CATALOGUE_FILE}`);
  // A plugin in another repository is outside the allow-list.
  const read = async ({ folder }: Plugin) =>
    (folder === null ? [] : await tree.skills(folder)).map(({ text }) => text).join("\n\n") || null;
  return plugins.map((plugin) => ({
    name: plugin.name,
    about: plugin.about,
    from: tree.from,
    installs,
    read: () => read(plugin),
  }));
}
