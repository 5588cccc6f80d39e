import { spawnSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import picomatch from "picomatch";
import { expect, test } from "vitest";
import { ROOT, scratchDir, writeFiles } from "./support/project.ts";

/** Every import between two files of the source, those of types and the dynamic ones too. */
const IMPORTS = readdirSync(join(ROOT, "src"), { recursive: true, encoding: "utf8" })
  .filter((name) => /\.tsx?$/.test(name))
  .flatMap((name) => {
    const from = join("src", name);
    const found = readFileSync(join(ROOT, from), "utf8").matchAll(/(?:from |import\(|import )"(\.[^"]+\.tsx?)"/g);
    return [...found].map(([, path]) => ({ from, to: join(dirname(from), path) }));
  });

const isPure = picomatch(JSON.parse(readFileSync(join(ROOT, "biome.json"), "utf8")).overrides[1].includes);

/**
 * The imports that lie on a cycle of folders. An import counts between the two entries of the deepest folder that holds
 * both files, where that folder's own files are one entry.
 */
function inCycles(imports) {
  const edges = imports.flatMap(({ from, to }) => {
    const [a, b] = [from, to].map((path) => `${dirname(path)}/.`.split("/"));
    const depth = a.findIndex((part, index) => part !== b[index]) + 1;
    return depth === 0 ? [] : [{ from, to, a: a.slice(0, depth).join("/"), b: b.slice(0, depth).join("/") }];
  });
  const reaches = (start, goal) => {
    const seen = new Set([start]);
    for (const folder of seen) for (const { a, b } of edges) if (a === folder) seen.add(b);
    return seen.has(goal);
  };
  return edges.filter(({ a, b }) => reaches(b, a)).map(({ from, to }) => `${from} imports ${to}`);
}

test.each([
  ["two folders", ["a/x.ts b/y.ts", "b/z.ts a/w.ts"], 2],
  ["three folders", ["a/x.ts b/x.ts", "b/x.ts c/x.ts", "c/x.ts a/y.ts"], 3],
  ["their subfolders", ["a/p/x.ts b/p/x.ts", "b/q/x.ts a/q/x.ts"], 2],
  ["a folder and its subfolder", ["a/x.ts a/p/x.ts", "a/p/y.ts a/y.ts"], 2],
  ["nothing, where imports go one way", ["a/x.ts a/p/x.ts", "a/p/x.ts b/x.ts", "a/x.ts a/y.ts"], 0],
])("the search for cycles finds one among %s", (_, pairs, count) => {
  const imports = pairs.map((pair) => pair.split(" ")).map(([from, to]) => ({ from, to }));
  expect(inCycles(imports)).toHaveLength(count);
});

test("no two folders import each other, at any depth", () => {
  expect(IMPORTS.length).toBeGreaterThan(1000);
  expect(inCycles(IMPORTS)).toEqual([]);
});

test("a pure folder imports only pure folders", () => {
  expect(IMPORTS.filter(({ from }) => isPure(from)).length).toBeGreaterThan(300);
  expect(IMPORTS.filter(({ from, to }) => isPure(from) && !isPure(to))).toEqual([]);
});

const imports = (from: string) => `export { thing } from "${from}";\n`;
const FORBIDDEN = {
  "src/engine/search/a.ts": imports("node:fs"),
  "src/engine/memory/pure/b.ts": imports("simple-git"),
  "src/engine/task/deep/d.ts": 'export const reply = await fetch("x");\n',
  "src/engine/base/text/e.ts": 'export const fs = await import("node:fs/promises");\n',
  "src/engine/work/i.ts": "export const home = process.env.HOME;\n",
  "src/cli/j.ts": imports("node:child_process"),
};
const ALLOWED = {
  "src/engine/base/system/process.ts": imports("node:child_process"),
  "src/engine/search/k.ts": imports("zod"),
  "src/engine/memory/l.ts": imports("node:fs"),
};

test("the linter keeps pure folders free of I/O, the environment to the entry points, and child processes to one file", () => {
  const dir = scratchDir();
  cpSync(join(ROOT, "biome.json"), join(dir, "biome.json"));
  writeFiles(dir, { ...FORBIDDEN, ...ALLOWED });
  const { stdout } = spawnSync(
    join(ROOT, "node_modules/.bin/biome"),
    ["lint", "--vcs-enabled=false", "--reporter=github", "src"],
    { cwd: dir, encoding: "utf8" },
  );
  const flagged = [
    ...stdout.matchAll(/^::error title=lint\/style\/no(?:Restricted\w+|ProcessEnv),file=[^,]*?(src\/[^,]+)/gm),
  ].map(([, file]) => file);
  expect(new Set(flagged)).toEqual(new Set(Object.keys(FORBIDDEN)));
});
