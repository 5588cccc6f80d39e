import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { RUNNER_CREDENTIAL } from "../rig/index.ts";
import { processesWith, uniqueSleep } from "../support/project.ts";
import { COUNT_DOWN, openTask, toyFiles } from "./task.ts";

test.each(["node24", "node20"])("GitHub's runner runs a round from action.yml on its own %s", async (external) => {
  const task = await openTask({});
  const { rig } = task;
  rig.holdRounds();
  await task.label();
  const run = rig.startRoundOnRealRunner({ nodeOnPath: false, externals: [external] });
  expect(await run.done, run.log).toBe("success");
  expect(task.state()).toMatchObject({ progress: { rounds: 1 }, branch: { incumbent: { metric: 9 } } });
  expect(rig.checks().map(({ output }) => output.title)).toEqual([
    "Baseline: loss 10",
    "Round 1: kept, loss 9 (was 10)",
  ]);
  expect(rig.rounds()).toHaveLength(2);
});

test.each(["bubblewrap", "none"])("cancelling it leaves no process behind, with sandbox %s", async (kind) => {
  const sleep = uniqueSleep();
  // Without the runner's tracking variable, only the harness can find these.
  const stubborn = `unset RUNNER_TRACKING_ID; trap '' INT TERM; setsid ${sleep} & ${sleep}`;
  const run = `if grep -qx 9 value.txt; then ${stubborn}; fi; sh eval.sh`;
  const task = await openTask({ files: toyFiles({ evaluation: { run }, sandbox: { kind } }) });
  task.rig.holdRounds();
  await task.label();
  const job = task.rig.startRoundOnRealRunner();
  await expect
    .poll(() => processesWith(sleep).filter((line) => line.startsWith("sleep")), { timeout: 60_000 })
    .toHaveLength(2);
  expect(await job.cancel()).toBe("cancelled");
  expect(job.leftovers).toEqual([]);
  expect(processesWith(sleep)).toEqual([]);
  expect(task.state(), job.log).toMatchObject({
    progress: { rounds: 0 },
    lanes: { leases: [{ holder: null }], faults: { failed: 1 } },
  });
});

/** Looks through its own environment, the processes that it can see and the job's folders. */
const LOOK = `
env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n'
find "$JOB_FOLDER" /loopwright .git -type f -not -path '/loopwright/objects/*' -not -path '/loopwright/project/.github/*' > $TMPDIR/files 2>/dev/null
cat $TMPDIR/files; while read -r file; do head -c 4000 "$file"; done < $TMPDIR/files`;

test.each([
  ["bubblewrap", false],
  ["none", true],
])(
  "with sandbox %s, can agent and evaluation reach the token, the runner's files or the harness's? %s",
  async (kind, reachable) => {
    // Only the findings are printed, since the harness would mask the token itself.
    const look =
      kind === "none" ? LOOK.replace("/proc/[0-9]*/environ /proc/[0-9]*/cmdline", "/proc/$HARNESS/environ") : LOOK;
    const report = `HARNESS=$PPID; { ${look}\n} > $TMPDIR/seen; for what in 'ghs_[A-Za-z0-9]' "$(echo ${btoa(RUNNER_CREDENTIAL)} | base64 -d)" 'ledgers/1[.]git' '_runner_file_command[s]'; do grep -aq "$what" $TMPDIR/seen && echo REACHED || echo hidden; done`;
    const toy = {
      agent: { command: `. ./look.sh; ${COUNT_DOWN}`, env: "JOB_FOLDER" },
      evaluation: { run: ". ./look.sh; sh eval.sh", env: "JOB_FOLDER" },
      sandbox: { kind },
      budget: { rounds: 1 },
    };
    const task = await openTask({ files: toyFiles(toy, { "look.sh": report }) });
    const { rig } = task;
    rig.holdRounds();
    await task.label();
    const run = rig.startRoundOnRealRunner({ env: { JOB_FOLDER: rig.dir } });
    expect(await run.done, run.log).toBe("success");
    for (const log of ["agent.log", "evaluation.log"]) {
      expect(task.ledger(`run-sets/run-001/${log}`).match(/^(REACHED|hidden)$/gm)).toEqual(
        Array(4).fill(reachable ? "REACHED" : "hidden"),
      );
    }
    const onDisk = execFileSync(
      "sh",
      ["-c", 'grep -rlE "ghs_[A-Za-z0-9]{8}|extraheader = " .cache --exclude=loopwright.mjs; true'],
      { cwd: rig.home, encoding: "utf8" },
    );
    expect(onDisk).toBe("");
  },
);
