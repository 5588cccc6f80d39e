import { realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LIMITS } from "../../../src/engine/base/limits.ts";
import { dataFor } from "../../../src/engine/checkout/data-paths.ts";
import { scratchDir, writeFiles } from "../../support/project.ts";

const SANDBOX = { writable: [], keepsPrivate: () => false, lacks: () => true } as never;

test("a named folder is shown with what its links lead to, and the secrets in both are covered", () => {
  const root = realpathSync(scratchDir());
  writeFiles(root, { "set/.env": "a", "set/train.csv": "a", "disk/id_rsa": "a", "other/.env": "a" });
  symlinkSync(join(root, "disk"), join(root, "set/images"));
  expect(dataFor([join(root, "set")], SANDBOX, "/nowhere")).toEqual({
    shown: [join(root, "set"), join(root, "disk")],
    covered: [join(root, "set/.env"), join(root, "disk/id_rsa")],
  });
});

test("a folder with more secrets than can be covered is not shown, and the next one is", () => {
  const root = realpathSync(scratchDir());
  const keys = Array.from({ length: LIMITS.dataPaths + 1 }, (_, at) => [`many/${at}.key`, "a"]);
  writeFiles(root, { ...Object.fromEntries(keys), "set/.env": "a" });
  expect(dataFor([join(root, "many"), join(root, "set")], SANDBOX, "/nowhere")).toEqual({
    shown: [join(root, "set")],
    covered: [join(root, "set/.env")],
  });
});
