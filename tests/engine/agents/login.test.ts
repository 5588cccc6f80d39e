import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LentLogin } from "../../../src/engine/agents/login.ts";
import { LIMITS } from "../../../src/engine/base/limits.ts";
import { scratchDir, writeFiles } from "../../support/project.ts";

const login = (name: string) => JSON.stringify({ refresh: `token-${name}-0123456789abcdefghij` });

test("a login that one lane refreshes reaches the person and the other lanes", () => {
  const dir = scratchDir();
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

test.each([
  [LIMITS.loginBytes, "new"],
  [LIMITS.loginBytes + 1, "old"],
])("a refreshed login of %i bytes leaves the person with the %s one", (bytes, left) => {
  const dir = scratchDir();
  writeFiles(dir, { "auth.json": login("old"), "home/.keep": "" });
  const lent = new LentLogin(join(dir, "auth.json"), join(dir, "home"), "auth.json", { add() {} });
  lent.lend();
  writeFileSync(join(dir, "home/auth.json"), login("new").padEnd(bytes));
  lent.takeBack();
  expect(readFileSync(join(dir, "auth.json"), "utf8").trim()).toBe(login(left));
});
