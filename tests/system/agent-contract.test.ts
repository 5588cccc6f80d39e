import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { type AgentUnderTest, agentProject } from "./agent-project.ts";

const folder = fileURLToPath(new URL("agents/", import.meta.url));
const subjects: AgentUnderTest[] = await Promise.all(
  readdirSync(folder).map(async (name) => (await import(folder + name)).agent),
);

describe.each(subjects.map((subject) => [subject.driver, subject] as const))("%s", (_, subject) => {
  test("an edit is kept, with its note", async () => {
    const { project } = await agentProject(subject, [{ bash: "echo 5 > value.txt" }, { text: "Halve the value" }]);
    const task = await project.run(1);
    expect(task.rounds, task.out).toMatchObject([{ verdict: "kept", idea: "Halve the value", metric: 5 }]);
  });
});
