import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { DUMMY_MODEL_KEY, startModelServer } from "../rig/model-server.ts";
import { tools } from "../rig/tools.ts";
import { folderWith } from "./init-project.ts";

const ENTRY = "Set up, run, plan or diagnose Loopwright";
const COMMAND = "loopwright plan --refresh";
const ANOTHER_COMMAND = "Start a Loopwright task on this machine";

/** Sets a project up with `plugin`, runs the host's real program in it, and gives all that the model was sent. */
async function sentBy(plugin: string, program: string, args: (url: string) => string[]) {
  const project = folderWith();
  expect((await project.cli("init", "--auto", "--plugin", plugin)).code).toBe(0);
  const server = await startModelServer([{ text: "Done" }]);
  onTestFinished(server.stop);
  const env = { ...project.env, ...server.env, MODEL_KEY: DUMMY_MODEL_KEY };
  const running = promisify(execFile)(join(tools.agentsBin, program), args(server.url), { cwd: project.dir, env });
  onTestFinished(() => void running.child.kill());
  running.child.stdin?.end();
  await running;
  return JSON.stringify(server.requests.map(({ body }) => body));
}

test("Claude Code expands a slash command, and lists only the entry skill", async () => {
  const sent = await sentBy("cc", "claude", () => ["--print", "/loopwright:plan try a wider model"]);
  expect(sent).toContain("What the person asked for: try a wider model");
  expect(sent).toContain(COMMAND);
  expect(sent).toContain(ENTRY);
  expect(sent).not.toContain(ANOTHER_COMMAND);
});

test("Codex loads a named skill and the block in AGENTS.md, and lists only the entry skill", async () => {
  const sent = await sentBy("codex", "codex", (url) => [
    ...["exec", "--model", "scripted", "-c", "model_provider=scripted", "-c"],
    `model_providers.scripted={name="scripted",base_url="${url}/v1",env_key="MODEL_KEY"}`,
    "$loopwright-plan try a wider model",
  ]);
  expect(sent).toContain(COMMAND);
  expect(sent).toContain("binds every change");
  expect(new Set(sent.match(/(?<=\\n- )loopwright[\w-]*(?=:)/g))).toEqual(new Set(["loopwright"]));
});
