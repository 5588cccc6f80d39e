import type { Choices } from "./manifest.ts";
import { marked } from "./marked-block.ts";

const SOURCE = "skills/plugin";
const COMMAND = new RegExp(`^${SOURCE}/commands/(\\w+)\\.md$`);

const withFrontMatter = (text: string, line: string): string => text.replace(/^---\n/, `---\n${line}\n`);

/** The model is offered only the entry skill. It reads the commands' files, which a person can also call directly. */
const HOSTS = {
  cc: {
    entry: ".claude/skills/loopwright/SKILL.md",
    pathOf: (name: string) => `.claude/commands/loopwright/${name}.md`,
    files: (path: string, _name: string, text: string): [string, string][] => [
      [path, withFrontMatter(text, "disable-model-invocation: true")],
    ],
  },
  // Codex has no slash commands of a project's own. A skill is called as $name.
  codex: {
    entry: ".agents/skills/loopwright/SKILL.md",
    pathOf: (name: string) => `.agents/skills/loopwright-${name}/SKILL.md`,
    files: (path: string, name: string, text: string): [string, string][] => [
      [path, withFrontMatter(text, `name: loopwright-${name}`).replace("$ARGUMENTS", "see their message.")],
      [path.replace("SKILL.md", "agents/openai.yaml"), "policy:\n  allow_implicit_invocation: false\n"],
    ],
  },
};

export function pluginFiles(plugin: Choices["plugin"], shipped: Map<string, string>): [string, string][] {
  if (plugin === "none") return [];
  const source = (name: string): string => {
    const text = shipped.get(`${SOURCE}/${name}`);
    if (text === undefined) throw new Error(`${SOURCE}/${name} is missing. Install Loopwright again.`);
    return text;
  };
  const files = (plugin === "both" ? Object.values(HOSTS) : [HOSTS[plugin]]).flatMap((host): [string, string][] => [
    [host.entry, source("entry.md").replace(/\{\{(\w+)\}\}/g, (_, name: string) => host.pathOf(name))],
    ...[...shipped].flatMap(([path, text]) => {
      const name = COMMAND.exec(path)?.[1];
      return name ? host.files(host.pathOf(name), name, text) : [];
    }),
  ]);
  return [...files, ["AGENTS.md", marked("AGENTS.md", source("agents-block.md"))]];
}
