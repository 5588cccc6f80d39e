import { join } from "node:path";
import { expect, test } from "vitest";
import { remoteAt } from "../../../src/engine/base/git/git.ts";
import { Project } from "../../../src/engine/checkout/project.ts";
import { makeProject } from "../../support/project.ts";

test("a keep is undone on the incumbent, and one whose undoing conflicts is named", async () => {
  const repository = makeProject();
  const kept = [{ "value.txt": "9\n" }, { "extra.txt": "x\n" }, { "value.txt": "8\n" }].map((files) => ({
    parent: repository.git("rev-parse", "HEAD"),
    commit: repository.commit(files),
  }));
  const project = new Project(
    remoteAt(join(repository.dir, ".git"), join(repository.root, "cache"), repository.env),
    null,
    [],
  );
  await project.snapshot(kept[0].parent);
  const without = (...rounds: number[]) =>
    project.replay(
      kept[2].commit,
      rounds.map((round) => ({ from: kept[round - 1].commit, to: kept[round - 1].parent })),
    );
  const changedIn = ({ tree }) => project.git.text(["diff-tree", "-r", "--name-only", kept[0].parent, tree]);
  expect(await changedIn(await without(2))).toBe("value.txt");
  expect(await changedIn(await without(3, 1))).toBe("extra.txt");
  expect(await without(2, 1)).toEqual({ kind: "conflict", index: 1 });
});
