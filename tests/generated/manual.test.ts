import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fromMarkdown } from "mdast-util-from-markdown";
import { toString as textOf } from "mdast-util-to-string";
import { expect, test } from "vitest";
import { EXIT } from "../../src/cli/session/drive.ts";
import { DRIVER_FACTS } from "../../src/engine/config/agent.ts";
import { parseConfig } from "../../src/engine/config/file/parse.ts";
import { VERBS } from "../../src/engine/task/steering/commands.ts";
import { ROOT } from "../support/project.ts";
import { commands, configKeys, STALE } from "./sources.ts";
import { GENERATED, keysIn, needsRow, withTables } from "./tables.ts";

const namesIn = (folder: string) => readdirSync(join(ROOT, folder)).map((name) => `${folder}/${name}`);
const MANUAL = ["docs", "docs/development"].flatMap(namesIn).filter((path) => path.endsWith(".md"));
const PAGES = ["README.md", "CHANGELOG.md", ...MANUAL, ...namesIn("examples").map((folder) => `${folder}/README.md`)];

const read = (path: string) => readFileSync(join(ROOT, path), "utf8");
const flat = (node) => [node, ...(node.children ?? []).flatMap(flat)];
const NODES = new Map(PAGES.map((page) => [page, flat(fromMarkdown(read(page)))]));
const nodesOf = (page: string, ...types: string[]) => NODES.get(page).filter(({ type }) => types.includes(type));

/** What is in backticks in the first cell of each row under a heading. */
function firstCells(page: string, heading: string) {
  const [, section] = read(page).split(`# ${heading}\n`);
  const cells = section.split("\n#")[0].match(/^\|[^|]*/gm);
  return cells
    .flatMap((cell) => cell.match(/(?<=[ [])`[^`]+`|\d+(?= +$)/g) ?? [])
    .map((text) => text.replaceAll("`", ""));
}

test.each(MANUAL.filter((page) => read(page).match(GENERATED)))("the tables of %s are fresh", async (page) => {
  await expect(withTables(read(page)), STALE).toMatchFileSnapshot(join(ROOT, page));
});

test("every key of the configuration is in one of those tables", () => {
  const sections = [...read("docs/configuration.md").matchAll(GENERATED)].map(([, , , section]) => section);
  const listed = sections.flatMap((section) => keysIn(section)).map(({ path }) => path);
  const all = configKeys().map(({ path }) => path);
  expect(listed.sort()).toEqual(all.filter(needsRow).sort());
});

test("the tables that are written by hand name what the code has", () => {
  const surface = read("tests/generated/surface.txt");
  const verbs = firstCells("docs/steering.md", "Commands").map((usage) => usage.split(" ")[1]);
  expect(verbs.sort()).toEqual([...VERBS].sort());
  expect(firstCells("docs/commands.md", "Exit codes").map(Number)).toEqual(Object.values(EXIT));
  expect(firstCells("docs/commands.md", "`status --json`").sort()).toEqual(
    surface.match(/(?<=^status --json: \.)\w+$/gm),
  );
  expect(firstCells("docs/drivers.md", "Your own agent, over MCP")).toEqual(
    expect.arrayContaining(surface.match(/(?<=^mcp tool: )\w+/gm)),
  );
  for (const [driver, { keys }] of Object.entries(DRIVER_FACTS)) {
    const [row] = read("docs/drivers.md").match(new RegExp(`^\\| \\[?\`${driver}\`.*`, "m"));
    expect(row.match(/(?<=`)[A-Z_]+(?=`)/g) ?? []).toEqual(keys);
  }
});

test("every link leads to a file, and to a heading that it has", () => {
  // As GitHub makes them.
  const anchorOf = (heading) =>
    textOf(heading)
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-");
  const leads = (page: string, url: string) => {
    const [file, anchor] = url.split("#");
    const target = file ? join(dirname(page), file) : page;
    return existsSync(join(ROOT, target)) && (!anchor || nodesOf(target, "heading").map(anchorOf).includes(anchor));
  };
  const broken = PAGES.flatMap((page) =>
    nodesOf(page, "link", "image", "definition")
      .filter(({ url }) => !url.startsWith("https://") && !leads(page, url))
      .map(({ url }) => `${page}: ${url}`),
  );
  expect(broken).toEqual([]);
});

test("the README leads to every page", () => {
  expect(nodesOf("README.md", "link").map(({ url }) => url)).toEqual(expect.arrayContaining(MANUAL));
});

test("every command that a page shows exists, with its flags", () => {
  const [program, ...all] = commands();
  const unknown = PAGES.flatMap((page) =>
    nodesOf(page, "code", "inlineCode")
      .flatMap(({ value }) => value.match(/(?<=^|&& |\$\()loopwright [a-z][^#&|\n]*/gm) ?? [])
      .filter((line) => {
        const words = line.replace(/"[^"]*"|'[^']*'/g, "").split(/[\s[\])]+/);
        const found = all.findLast(({ usage }) => `${words.join(" ")} `.startsWith(`${usage.split(/ [<[]/)[0]} `));
        const flags = [program, found].flatMap((entry) => entry?.command.options.map(({ long }) => long));
        return !found || words.some((word) => word.startsWith("--") && !flags.includes(word));
      })
      .map((line) => `${page}: ${line}`),
  );
  expect(unknown).toEqual([]);
});

test("every configuration that a page shows is valid", () => {
  const keys = keysIn().map(({ path }) => path);
  const shown = PAGES.flatMap((page) => nodesOf(page, "code").map((node) => ({ page, ...node }))).filter(
    ({ lang, value }) => lang === "yaml" && keys.includes(/^[\w-]+/m.exec(value)?.[0]),
  );
  expect(shown).not.toEqual([]);
  for (const { page, value } of shown) parseConfig(value, page);
});
