import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { BUNDLE, byRound, makeProject, processesWith } from "../support/project.ts";
import { isFresh } from "../support/seeds.ts";
import { say, sweepLine } from "../support/sweep.ts";
import { EXECUTORS, eventually, FAR, projectOn, set } from "./executor-sites.ts";

/** Asks for one trial over MCP, and prints what it gave. */
const TRIAL = `import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
const server = spawn(process.execPath, [process.argv[2], "mcp"], { stdio: ["pipe", "pipe", "inherit"] });
const send = (message) => server.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\\n");
send({ id: 1, method: "initialize", params: { protocolVersion: "2025-03-26", capabilities: {}, clientInfo: { name: "a", version: "1" } } });
for await (const line of createInterface({ input: server.stdout })) {
  const { id, result } = JSON.parse(line);
  if (id === 1) send({ id: 2, method: "tools/call", params: { name: "trial_run", arguments: {} } });
  if (id !== 2) continue;
  console.log("Idea: the trial ended with", result.structuredContent?.output.trim().split("\\n").at(-1) ?? JSON.stringify(result));
  process.exit();
}`;

describe.each(EXECUTORS)("%s", (kind) => {
  test("a task has the same sandbox, checks, limits, holdout and artifacts, and its secrets stay out of sight", async () => {
    const [secret, token, key] = ["data", "token", "key"].map((name) => `${name}-${randomBytes(12).toString("hex")}`);
    const project = await projectOn(kind, {
      agent: byRound(set("1 tampers"), set("2 grows"), set("3 crashes"), set("4")),
      stuck: { repairs: 0 },
      setup: "tell setup; mkdir built; echo made > built/thing",
      files: { "hidden/offset": "100\n", "holdout.sh": 'echo "loss: $(($(cat hidden/offset) + $(cat model.bin)))"\n' },
      script: `cat built/thing; echo "key: $DATA_KEY"; echo $value > model.bin; echo "plot $value" > plot.txt
[ ! -e hidden/offset ] && [ ! -e ~/.profile ] && [ ! -e ~/.cache/loopwright ] && [ -z "$GH_TOKEN$OPENAI_API_KEY" ] || exit 9
case $rest in tampers) echo >> holdout.sh;; grows) echo "size: 9"; echo "loss: 2"; exit;; crashes) exit 7;; esac
echo "size: 1"`,
      evaluation: {
        env: ["DATA_KEY"],
        limits: { size: { max: "200%" } },
        artifacts: ["plot.txt"],
        holdout: { paths: ["hidden"], score: "sh holdout.sh" },
      },
    });
    Object.assign(project.env, { DATA_KEY: secret, GH_TOKEN: token, OPENAI_API_KEY: key });
    project.hold("run-4");
    const running = project.begin(4);
    await eventually(() => project.heard.includes("run-4") || running.child.exitCode !== null).toBe(true);
    const homes = project.boxes.map(({ home }) => home.here);
    const stored = (await project.cluster?.stored()) ?? "";
    for (const value of [secret, token, key]) {
      expect(processesWith(value)).toEqual([]);
      expect(stored).not.toContain(value);
      expect(() => execFileSync("grep", ["-rl", value, project.home, ...homes])).toThrow(/Command failed/);
    }
    project.letGo("run-4");
    const { code, out } = await running.done;
    const task = await project.status();
    expect({ code, verdicts: task.rounds.map(({ verdict }) => verdict) }, out).toEqual({
      code: 0,
      verdicts: ["rejected", "discarded", "crashed", "kept"],
    });
    expect(task.claim).toMatchObject({ gain: 6, confirmed: true, holdout: { gain: 6 } });
    expect(project.record(3).reason).toContain("exited with code 7");
    expect(project.record(4).measurement.testbed.sandbox).toBe("bubblewrap");
    expect(project.ledger("run-sets/run-004/evaluation.log")).toContain("made\nkey: ***\n");
    expect(project.ledger("run-sets/run-004/artifacts/plot.txt")).toBe("plot 4");
    expect(project.count("setup")).toBe(1);
    await eventually(project.leftBehind).toEqual([]);
  });

  test("a trial, a sweep, an ablation and `measure` run there, and a hopeless run is stopped there", async () => {
    const project = await projectOn(kind, {
      agent: {
        trials: 1,
        command: byRound(
          "echo 7 > value.txt; node trial.mjs $(dirname $PWD)/loopwright/dist/loopwright.mjs",
          say("Tune it", sweepLine({ A: { min: 0, max: 5 } }, 3)),
          set("9000 hangs"),
        ),
      },
      sandbox: { read: ["../loopwright"] },
      files: { "settings.sh": "A=5\n", "trial.mjs": TRIAL },
      script: `. ./settings.sh; tell "on-$(hostname)"; value=$(awk "BEGIN { print $value + $A }")
for step in $(seq 20); do
  echo "step $step/20 loss: $(awk "BEGIN { print $value + 4000 / $step ^ 2 - 10 }")"
  [ $step = 14 ] && [ -n "$rest" ] && tell hanging
  sleep 0.02
done`,
      evaluation: { edit: ["value.txt", "settings.sh"] },
    });
    project.hold("hanging");
    const task = await project.run(3);
    expect(task.rounds, task.out).toMatchObject([
      { verdict: "kept", idea: expect.stringContaining("loss: 12") },
      { verdict: "kept", runs: 4 },
      { verdict: "discarded", stoppedEarly: true },
    ]);
    expect(project.ledger("run-sets/run-003/curves.csv")).toMatch(/^loss,3,/m);
    // Progress goes to the other stream, which `out` has too.
    const { out } = await project.cli("ablate", "--seeds", "2", "--json");
    const ablated = JSON.parse(/^\[$.*^\]$/ms.exec(out)?.[0] ?? out);
    expect(ablated[0]).toMatchObject({ round: 1, gain: expect.closeTo(3) });
    const measured = await project.cli("measure", "trunk", "--seeds", "2", "--json");
    expect(measured.out).toMatch(/"mean": 15/);
    const machine = { local: execFileSync("hostname").toString().trim(), ssh: "box1" }[kind] ?? "node1";
    expect(new Set(project.heard.filter((word) => word.startsWith("on-")))).toEqual(new Set([`on-${machine}`]));
    await eventually(project.leftBehind).toEqual([]);
  });

  test("a sweep's points and the claim's pairs run side by side, and Ctrl-C leaves no job behind", async () => {
    const project = await projectOn(kind, {
      boxes: [{}, {}],
      agent: say("Tune it", sweepLine({ A: { min: 0, max: 4 } }, 2)),
      files: { "settings.sh": "A=5\n" },
      script: `. ./settings.sh; [ $A = 5 ] || tell tuned; [ $(( ${isFresh("LOOPWRIGHT_SEED")} )) = 0 ] || tell claim
value=$(awk "BEGIN { print $A + $LOOPWRIGHT_SEED % 997 / 1e6 }")`,
      evaluation: { edit: ["settings.sh"], noise: 0.001 },
    });
    project.env.LOOPWRIGHT_CPU_SLOTS = "2";
    for (const word of ["tuned", "claim"]) project.hold(word);
    const running = project.begin(1);
    await eventually(() => project.count("tuned")).toBe(2);
    project.letGo("tuned");
    await eventually(() => project.count("claim")).toBe(2);
    expect(await project.kill(running, "SIGINT")).toMatchObject({ code: 130 });
    await eventually(project.leftBehind).toEqual([]);
  });
});

describe.each(FAR)("%s", (kind) => {
  test.each([1, 2])("a run outlives the harness, and resume pays nothing twice, with %i lanes", async (lanes) => {
    const project = await projectOn(kind, { agent: byRound(set("5"), "sleep 600"), lanes });
    project.hold("run-5");
    const running = project.begin(2);
    await eventually(() => project.heard).toContain("run-5");
    await project.kill(running);
    // With one lane the run ends unwatched, and with two it is found at work.
    if (lanes === 1) {
      project.letGo("run-5");
      await eventually(() => processesWith(`${project.address}/`)).toEqual([]);
    }
    const resumed = project.start("resume", "--once");
    if (lanes === 2) await eventually(resumed.output).toMatch(/evaluating on/);
    project.letGo("run-5");
    const { out } = await resumed.done;
    expect((await project.status()).rounds, out).toMatchObject([{ verdict: "kept", metric: 5 }]);
    expect([project.count("run-5"), out]).toEqual([1, expect.stringContaining("Using the evaluation that finished")]);
    await eventually(project.leftBehind).toEqual([]);
  });

  test("stop ends the job that a killed harness has left", async () => {
    const project = await projectOn(kind, { agent: set("5") });
    project.hold("run-5");
    const running = project.begin(3);
    await eventually(() => project.heard).toContain("run-5");
    await project.kill(running);
    expect(await project.leftBehind()).not.toEqual([]);
    expect(await project.cli("stop")).toMatchObject({ code: 0 });
    await eventually(project.leftBehind).toEqual([]);
  });
});

test("submodules, LFS files and tags reach a machine that shares nothing, and later commits travel alone", async () => {
  const project = await projectOn("ssh", {
    agent: byRound(set("5"), set("4")),
    script: 'echo "$(cat vendor/lib/scale weights.bin) $(git describe --tags --abbrev=0)"',
  });
  const library = makeProject({ files: { scale: "2\n" } });
  project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library.dir, "vendor/lib");
  project.git("lfs", "install", "--local");
  project.git("lfs", "track", "*.bin");
  project.commit({ "weights.bin": "weights\n", "data.dat": randomBytes(5_000_000) });
  project.git("tag", "--annotate", "--message=First", "v1.2");
  const sent = join(project.root, "sent");
  const counting = `#!/bin/bash\nexec ${project.boxes[0].bin}/ssh "$@" < <(exec tee -a ${sent} 2>&-)\n`;
  writeFileSync(join(project.root, "ssh"), counting, { mode: 0o755 });
  project.env.PATH = `${project.root}:${project.env.PATH}`;
  const task = await project.run(2);
  expect(task.verdicts, task.out).toEqual(["kept", "kept"]);
  expect(project.ledger("run-sets/run-002/evaluation.log")).toContain("2\nweights v1.2\n");

  // The bundle and the project's 5 MB went once, in base64, however many runs there were.
  expect(statSync(sent).size - statSync(BUNDLE).size).toBeLessThan(7_500_000);
});
