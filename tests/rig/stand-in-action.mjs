// Takes the place of the bundle when the rig tests itself. It reports what its job was given.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";

const { env } = process;

async function post(path, body) {
  const response = await fetch(`${env.GITHUB_API_URL}/repos/${env.GITHUB_REPOSITORY}${path}`, {
    method: "POST",
    headers: { authorization: `token ${env.INPUT_GITHUB_TOKEN}` },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${path}: ${response.status} ${await response.text()}`);
}

console.log(`stand-in: ${env.INPUT_MODE} with ${env.INPUT_GITHUB_TOKEN}`);
const event = JSON.parse(readFileSync(env.GITHUB_EVENT_PATH, "utf8"));
await post("/issues/1/comments", { body: JSON.stringify({ node: process.version, env, event }) });

if (env.INPUT_MODE === "control") {
  const inputs = { task: "1", lease: env.GITHUB_RUN_ID, "runs-on": '["self-hosted","gpu"]' };
  await post("/actions/workflows/loopwright-round.yml/dispatches", { ref: "trunk", inputs });
}

if (env.STAND_IN_WAITS) {
  spawn("sleep", ["600"], { detached: true, stdio: "ignore", env: { PATH: env.PATH } });
  process.on("SIGINT", () => {
    console.log("stand-in: interrupted");
    process.exit(130);
  });
  console.log("stand-in: waiting");
}
