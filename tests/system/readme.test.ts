import { execFile } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { projectFiles, startModelServer, tools } from "../rig/index.ts";
import { DUMMY_MODEL_KEY } from "../rig/model-server.ts";
import { openProject, ROOT, scratchDir, writeFiles } from "../support/project.ts";

const TRAIN = `import os, random
random.seed(int(os.environ.get("LOOPWRIGHT_SEED", 0)))
STEPS = 1
print(f"val_loss: {1 / STEPS + random.random() / 1000}")
`;

test("the README's commands, as they stand, take a project to a confirmed gain", async () => {
  const root = scratchDir();
  const files = Object.entries(projectFiles("")).map(([path, file]) => [path, file.executable ?? file]);
  writeFiles(root, Object.fromEntries(files));
  const project = openProject(root, join(root, "your-project"));
  mkdirSync(project.dir);
  project.git("init", "--quiet");
  project.commit({ "train.py": TRAIN });

  const turns = [2, 4, 8].flatMap((steps) => [
    { bash: `sed -i 's/^STEPS = .*/STEPS = ${steps}/' train.py` },
    { text: `Train for ${steps} steps` },
  ]);
  const model = await startModelServer(({ prompt }) =>
    prompt.includes("Why you are asked") ? { text: '{"pass": true, "score": 1, "findings": []}' } : turns.shift(),
  );
  onTestFinished(model.stop);
  const prefix = join(project.home, ".local");
  const env = {
    HOME: project.home,
    TMPDIR: scratchDir(),
    PATH: `${prefix}/bin:${tools.agentsBin}:${project.env.PATH}`,
    npm_config_prefix: prefix,
    npm_config_offline: "true",
    npm_config_update_notifier: "false",
    ANTHROPIC_BASE_URL: model.url,
    ANTHROPIC_API_KEY: DUMMY_MODEL_KEY,
  };

  const script = readFileSync(join(ROOT, "README.md"), "utf8").match(/(?<=^```sh\n)[^`]+/gm);
  const { stdout } = await promisify(execFile)("sh", ["-ec", script.join("")], { cwd: root, env }).catch((error) => {
    throw new Error(error.stdout + error.stderr);
  });

  const demo = await openProject(root, /Scratch repository: (.*)/.exec(stdout)[1]).status();
  expect(demo.claim.result).toBeGreaterThan(demo.claim.baseline);
  expect(await project.status()).toMatchObject({
    state: "done",
    metric: "val_loss",
    claim: { confirmed: true },
    review: { pass: true },
  });
  expect(stdout).toMatch(/^commit \w{40}[\s\S]*Train for 8 steps/m);
  expect(project.git("status", "--porcelain")).toBe("");
  expect(readFileSync(join(project.dir, "train.py"), "utf8")).toBe(TRAIN);
});
