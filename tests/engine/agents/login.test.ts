import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LentLogin } from "../../../src/engine/agents/login.ts";
import { LIMITS } from "../../../src/engine/base/limits.ts";
import { scratchDir, writeFiles } from "../../support/project.ts";

const login = (name: string) => JSON.stringify({ refresh: `token-${name}-0123456789abcdefghij` });
const loginIn = (dir: string) => ({ source: join(dir, "auth.json"), file: "auth.json" });

test("a login that one lane refreshes reaches the person and the other lanes", () => {
  const dir = scratchDir();
  writeFiles(dir, { "auth.json": login("old"), "a/.keep": "", "b/.keep": "" });
  const lanes = ["a", "b"].map((home) => new LentLogin(loginIn(dir), join(dir, home), { add() {} }));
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
  const lent = new LentLogin(loginIn(dir), join(dir, "home"), { add() {} });
  lent.lend();
  writeFileSync(join(dir, "home/auth.json"), login("new").padEnd(bytes));
  lent.takeBack();
  expect(readFileSync(join(dir, "auth.json"), "utf8").trim()).toBe(login(left));
});

test("of a file with several providers' logins only the one in use is lent, and the others stay as they were", () => {
  const dir = scratchDir();
  const [used, other, fresh] = ["used", "other", "fresh"].map((name) => JSON.parse(login(name)));
  writeFiles(dir, { "auth.json": JSON.stringify({ used, other }), "home/.keep": "" });
  const lent = new LentLogin({ ...loginIn(dir), entry: "used" }, join(dir, "home"), { add() {} });
  lent.lend();
  expect(JSON.parse(readFileSync(join(dir, "home/auth.json"), "utf8"))).toEqual({ used });
  writeFileSync(join(dir, "home/auth.json"), JSON.stringify({ used: fresh, other: fresh }));
  lent.takeBack();
  expect(JSON.parse(readFileSync(join(dir, "auth.json"), "utf8"))).toEqual({ used: fresh, other });
});
