import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { licensesText } from "../../scripts/licenses.mjs";
import { BUNDLE, ROOT, scratchDir, writeFiles } from "../support/project.ts";

test("every library in the bundle has its notice, those of the dashboard's page too", () => {
  // esbuild puts each file's path above its code.
  const names = readFileSync(BUNDLE, "utf8").match(/(?<=\/\/ \S*node_modules\/)(@[\w-]+\/)?[\w.-]+(?=\/)/g);
  const noticed = readFileSync(join(ROOT, "dist/licenses.txt"), "utf8").match(/(?<=^={80}\n)\S+/gm);
  expect(names).toEqual(expect.arrayContaining(["zod", "preact"]));
  expect([...new Set(names)].filter((name) => !noticed.includes(name))).toEqual([]);
});

test("a library under a licence that nobody has checked stops the build", () => {
  const root = scratchDir();
  writeFiles(root, { LICENSE: "", "node_modules/a/package.json": '{ "name": "a", "license": "GPL-3.0" }' });
  expect(() => licensesText(root, ["node_modules/a/index.js"])).toThrow("a has the licence GPL-3.0");
});
