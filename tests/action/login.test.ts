import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LentLogin } from "../../src/action/agent/login.ts";
import { scratchDir, writeFiles } from "../support/project.ts";

test("a login that one lane refreshes reaches the person and the other lanes", () => {
  const dir = scratchDir();
  const login = (name: string) => JSON.stringify({ refresh: `token-${name}-0123456789abcdefghij` });
  writeFiles(dir, { "auth.json": login("old"), "a/.keep": "", "b/.keep": "" });
  const lanes = ["a", "b"].map(
    (home) => new LentLogin(join(dir, "auth.json"), join(dir, home), "auth.json", { add() {} }),
  );
  for (const lane of lanes) lane.lend();
  writeFileSync(join(dir, "a/auth.json"), login("new"));
  for (const lane of lanes) lane.keepInStep();
  for (const file of ["auth.json", "a/auth.json", "b/auth.json"])
    expect(readFileSync(join(dir, file), "utf8")).toBe(login("new"));
});
