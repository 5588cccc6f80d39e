import { mkdirSync, mkdtempSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Environments } from "../../../src/engine/checkout/environments.ts";

vi.mock("../../../src/engine/base/system/disk.ts", async (original) => {
  const disk = await original<typeof import("../../../src/engine/base/system/disk.ts")>();
  const remove = (location: string) => {
    if (!location.endsWith("/oldest")) return disk.remove(location);
    disk.remove(join(location, "project"));
    throw new Error("killed");
  };
  return { ...disk, remove };
});

test("an environment whose eviction was cut off is built again", () => {
  const cache = mkdtempSync(join(tmpdir(), "environments-"));
  onTestFinished(() => rmSync(cache, { recursive: true }));
  const home = join(cache, "home");
  for (const dir of [home, join(cache, "slot")]) mkdirSync(dir);
  const environments = new Environments(cache, join(cache, "slot"));
  mkdirSync(environments.dirOf("oldest"), { recursive: true });
  const manifest = { project: [".venv"], home: [], emptyFolders: [], hosts: [] };
  writeFileSync(join(environments.dirOf("oldest"), "manifest.json"), JSON.stringify(manifest));
  expect(environments.find("oldest")).not.toBeNull();
  utimesSync(environments.dirOf("oldest"), 1, 1);

  environments.save("second", [], home, home);
  expect(() => environments.save("third", [], home, home)).toThrow("killed");
  expect(environments.find("oldest")).toBeNull();
});
