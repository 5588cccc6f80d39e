import { join } from "node:path";
import { expect, test } from "vitest";
import { remoteAt } from "../../src/engine/base/git/remote.ts";
import { Project } from "../../src/engine/checkout/project.ts";
import { commitWithout } from "../../src/engine/checkout/revert.ts";
import { makeProject } from "../support/project.ts";

test("a keep is undone by a new commit on the incumbent, and one whose undoing conflicts is named", async () => {
  const repository = makeProject();
  const kept = [{ "value.txt": "9\n" }, { "extra.txt": "x\n" }, { "value.txt": "8\n" }].map((files, index) => ({
    number: index + 1,
    parent: repository.git("rev-parse", "HEAD"),
    commit: repository.commit(files),
  }));
  const task = { id: "7", head: kept[2].commit, kept };
  const project = new Project(
    remoteAt(join(repository.dir, ".git"), join(repository.root, "cache"), repository.env),
    null,
    [],
  );
  await project.snapshot(kept[0].parent);
  const changedWithout = async (...rounds: string[]) => {
    const { commit } = await commitWithout(project, task, rounds);
    expect(await project.git.text(["rev-parse", `${commit}^`])).toBe(task.head);
    return project.git.text(["diff-tree", "-r", "--name-only", kept[0].parent, commit]);
  };
  expect(await changedWithout("2")).toBe("value.txt");
  expect(await changedWithout("1", "3")).toBe("extra.txt");
  expect(await commitWithout(project, task, ["1", "2"])).toEqual({ commit: null, conflicts: ["1"] });
});
