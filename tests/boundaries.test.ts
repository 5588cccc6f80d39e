import { spawnSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, scratchDir, writeFiles } from "./support/project.ts";

const imports = (from: string) => `export { thing } from "${from}";\n`;
const FORBIDDEN = {
  "src/core/a.ts": imports("node:fs"),
  "src/core/b.ts": imports("simple-git"),
  "src/core/deep/c.ts": imports("../../ledger/git.ts"),
  "src/core/d.ts": 'export const reply = await fetch("x");\n',
  "src/core/e.ts": 'export const fs = await import("node:fs/promises");\n',
  "src/ledger/f.ts": imports("../app/app.ts"),
  "src/app/g.ts": imports("../action/host.ts"),
  "src/action/h.ts": imports("../app/app.ts"),
  "src/action/entry.ts": imports("../cli/main.ts"),
  "src/action/i.ts": "export const home = process.env.HOME;\n",
};
const ALLOWED = {
  "src/core/deep/j.ts": imports("../text/cut.ts"),
  "src/core/k.ts": imports("zod"),
  "src/app/l.ts": imports("../ledger/git.ts"),
};

test("the linter keeps core/ free of I/O, and imports going one way", () => {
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
