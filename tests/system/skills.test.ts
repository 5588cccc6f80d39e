import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { byRound, makeProject, writeFiles } from "../support/project.ts";

const HOME = ".github/loopwright";
const skill = (when: string, body: string) => `---\ndescription: About ${when}.\nwhen: [${when}]\n---\n${body}\n`;
const SPEC = "# Task\n\nKeep the pole up.\n\n## Loss\n\nThe loss is a secret sauce.\n";

test("a brief lists every skill, holds those that fit, and points into the spec as it is now", async () => {
  const project = makeProject({
    "skill-pack": "drl",
    agent: byRound(
      "sed -i '1i intro\\n' SPEC.md; echo 5 > value.txt; head -1 .git/loopwright/skills/ablation.md; cat .git/loopwright/spec-index.md",
      "echo nan > value.txt",
      `echo Planted >> ${HOME}/skills/loss/SKILL.md`,
      "true",
    ),
    evaluation: { edit: ["**"], holdout: { score: "sh eval.sh", paths: ["docs/answers.md"] } },
    files: {
      "SPEC.md": SPEC,
      "docs/answers.md": "# The answer is 42\n",
      [`${HOME}/skills/loss/SKILL.md`]: skill("loss", "Halve the value."),
      [`${HOME}/skills/vision/SKILL.md`]: skill("camera", "Crop the frame."),
      [`${HOME}/skills/broken/SKILL.md`]: "No front matter",
    },
  });
  const first = await project.run(4, "--once");
  expect(first.out).toContain(`A skill is left out. ${HOME}/skills/broken/SKILL.md:1`);
  project.commit({ [`${HOME}/skills/loss/SKILL.md`]: skill("loss", "Committed later.") });
  await project.cli("resume");
  expect((await project.status()).rounds.map(({ verdict }) => verdict)).toEqual([
    "kept",
    "crashed",
    "rejected",
    "unchanged",
  ]);

  const [one, two, three, four] = [1, 2, 3, 4].map((round) => project.ledger(`run-sets/run-00${round}/brief.md`));
  expect(one).toMatch(/- vision: About camera.*- ppo-tuning: .*### loss\n\nHalve the value.*- SPEC.md:5-7 Loss/s);
  expect(one).not.toMatch(/Crop the frame|### [^l]|secret sauce|answer is/);
  expect(project.ledger("run-sets/run-001/agent.log")).toMatch(/# ablation.*- Loss `SPEC.md:5`/s);
  expect(two).toContain("- SPEC.md:7-9 Loss");
  expect(three).toContain("### diagnose-training");
  expect(four).toContain("Halve the value.");
  expect(four).not.toMatch(/Planted|Committed later/);
});

test("new, sync and generate keep the skills and both indexes true", async () => {
  const project = makeProject({
    evaluation: { rubric: "docs/rubric.md" },
    files: { "SPEC.md": SPEC, "docs/rubric.md": "# Hidden criterion\n" },
  });
  const read = (path: string) => readFileSync(join(project.dir, HOME, path), "utf8");
  const says = (code: number, words: string) => ({ code, out: expect.stringContaining(words) });
  expect(await project.cli("skills")).toEqual(says(0, "No skills"));
  expect((await project.cli("skills", "sync", "--check")).code).toBe(0);
  const { out: prompt } = await project.cli("skills", "generate");
  expect(prompt).toMatch(/loopwright skills new.*- Loss `SPEC.md:5`/s);

  expect(await project.cli("skills", "new", "../Up")).toEqual(says(2, "lower-case"));
  expect(
    (await project.cli("skills", "new", "loss", "--description", "Loss: what it is", "--when", "loss, nan")).code,
  ).toBe(0);
  expect(await project.cli("skills", "new", "loss")).toEqual(says(2, "exists"));
  expect(await project.cli("skills", "sync")).toEqual(says(2, "not written yet"));
  writeFiles(project.dir, {
    [`${HOME}/skills/loss/SKILL.md`]: read("skills/loss/SKILL.md").replace(
      /Replace.*/,
      "See `SPEC.md:7`, or `localhost.localdomain:80`.",
    ),
  });
  expect(await project.cli("skills", "sync", "--check")).toEqual(says(2, "INDEX.md is out of date"));
  expect((await project.cli("skills", "sync")).code).toBe(0);
  expect((await project.cli("skills", "sync", "--check")).code).toBe(0);
  expect(read("skills/INDEX.md")).toContain("- [loss](loss/SKILL.md): Loss: what it is");
  expect(JSON.parse(read("spec-index.json")).documents).toMatchObject([
    { path: "SPEC.md", sections: [{ sections: [{ pointer: "SPEC.md:5" }] }] },
  ]);
  expect(prompt + read("spec-index.md")).not.toContain("Hidden");
  expect((await project.cli("doctor")).out).toContain("has changes that no task will see");

  writeFiles(project.dir, { "SPEC.md": "# Task\n", [`${HOME}/skills/INDEX.md`]: "Mine" });
  expect((await project.cli("skills", "sync", "--check")).out).toMatch(
    /ends at line 1.*did not write this.*spec-index.md is out of date/s,
  );
  expect((await project.cli("skills", "sync")).code).toBe(2);
  expect([read("skills/INDEX.md"), read("spec-index.md").includes("Loss")]).toEqual(["Mine", false]);
  writeFiles(project.dir, { ".gitignore": "INDEX.md\n" });
  expect([(await project.cli("skills", "sync")).code, read("skills/INDEX.md")]).toEqual([2, "Mine"]);
});
