import { expect, test } from "vitest";
import { DUMMY_MODEL_KEY } from "../rig/model-server.ts";
import { agentProject, firstFailure } from "./agent-project.ts";
import { agent as flick } from "./agents/flick.ts";
import { agent as gemini } from "./agents/gemini.ts";

test("Gemini's shell lacks the key, and a bad key is known though its status is 400", async () => {
  const refusal = { status: 400, message: "API key not valid. Please pass a valid API key." };
  const { project, server } = await agentProject(gemini, [{ bash: "env" }, refusal]);
  expect(await firstFailure(project)).toMatchObject({ failure: "authentication", spent: { tokens: 120 } });
  const [environment] = server.requests[1].toolResults;
  expect(environment).toContain("LOOPWRIGHT_ROUND=1");
  expect(environment).not.toContain(DUMMY_MODEL_KEY);
});

test("Gemini's quota is waited out until it resets", async () => {
  const message = "You have exhausted your capacity on this model. Your quota will reset after 2h30m5s.";
  const { project } = await agentProject(gemini, [{ status: 429, message }]);
  const { failure, waitingUntil } = await firstFailure(project);
  expect(failure).toBe("usage-limit");
  expect((Date.parse(waitingUntil) - Date.now()) / 3_600_000).toBeCloseTo(2.5, 1);
});

test("Flick without a workspace blocks the task, with the fix", async () => {
  const { project } = await agentProject(flick, [{ text: "Unused" }], { agent: { args: [] } });
  expect(await project.run(1)).toMatchObject({
    state: "blocked",
    fix: "Add [--duet-workspace, ID] to agent.args.",
    rounds: [],
  });
});
