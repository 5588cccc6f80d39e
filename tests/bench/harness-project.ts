import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";

export const BUNDLE = fileURLToPath(new URL("../../dist/loopwright.mjs", import.meta.url));

/** One edit in four is better than all before it. */
export const EDIT = "echo $((100000 + LOOPWRIGHT_ROUND * (LOOPWRIGHT_ROUND % 4 == 1 ? -1 : 1))) > value.txt";
const NOTE = `echo "Idea: Set the value for round $LOOPWRIGHT_ROUND, and leave the schedule and the batch size as they are
Hypothesis: The loss follows the value, so step $LOOPWRIGHT_ROUND should move it by as much"`;

const SCRATCH = realpathSync(mkdtempSync(join(tmpdir(), "loopwright-bench-")));
process.on("exit", () => rmSync(SCRATCH, { recursive: true, force: true, maxRetries: 3 }));
export const scratchRoot = () => mkdtempSync(join(SCRATCH, "root-"));

/** A repository whose agent and evaluation take no time, so that what is left is the harness. */
export function toyProject(files: Record<string, string> = {}) {
  const root = scratchRoot();
  const dir = join(root, "project");
  const evaluation = { edit: ["value.txt"], run: "sh eval.sh", metric: "loss", direction: "minimize", noise: "none" };
  const all = {
    "../home/.gitconfig": "[user]\nname = writer\nemail = writer@example.invalid\n",
    ".github/loopwright.yml": stringify({
      agent: { driver: "command", command: `${EDIT}; ${NOTE}` },
      evaluations: { default: evaluation },
      sandbox: { kind: "bubblewrap" },
    }),
    "value.txt": "100000\n",
    "eval.sh": 'echo "loss: $(cat value.txt)"\n',
    ...files,
  };
  for (const [path, text] of Object.entries(all)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
  }
  const env = {
    PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
    HOME: join(root, "home"),
    LOOPWRIGHT_CACHE_DIR: join(root, "cache"),
    LOOPWRIGHT_DEVICE_POOL: root,
  };
  const sh = (script: string) => execFileSync("sh", ["-ec", script], { cwd: dir, env, encoding: "utf8" });
  // Packed now, so that git does not do it in the background of a measurement.
  sh("git init -q -b trunk; git add --all; git -c gc.auto=0 commit -qm Start; git gc -q");
  const ledger = "loopwright/ledger/local-1";
  /** Those of its first task. */
  const records = () =>
    sh(`git ls-tree -r --name-only ${ledger} records | sed 's#^#${ledger}:#' | xargs git show`)
      .split(/(?<=^\})\n/m)
      .filter(Boolean)
      .map((text) => JSON.parse(text));
  return { root, dir, env, sh, records };
}

export interface Sample {
  atMs: number;
  residentMb: number;
  peakMb: number;
}

/** Runs the command line, and samples it as it reports each round. The sample of round n is at index n. */
export async function runRounds(
  { dir, env }: ReturnType<typeof toyProject>,
  rounds: number,
  onRound: (round: number, pid: number) => void = () => {},
): Promise<Sample[]> {
  // A budget with room to spare, since a task spends its last rounds on pruning and the claim.
  const args = [BUNDLE, "run", "--goal", "Lower the loss", "--rounds", String(2 * rounds + 50), "--hours", "1000"];
  const child = spawn(process.execPath, args, { cwd: dir, env, stdio: ["ignore", "pipe", "pipe"] });
  process.on("exit", () => child.kill("SIGKILL"));
  const samples: Sample[] = [];
  const output: string[] = [];
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (line) => {
      output.push(line);
      const [, number, verdict] = /round (\d+)\/\d+ (\w+)/.exec(line) ?? [];
      const round = Number(number);
      if (!(round <= rounds) || !child.pid) return;
      if (verdict === (round % 4 === 1 ? "kept" : "discarded")) {
        samples[round] = { atMs: performance.now(), ...memoryOf(child.pid) };
        onRound(round, child.pid);
      }
      if (round === rounds || !samples[round]) child.kill("SIGTERM");
    });
  }
  await once(child, "close");
  if (!samples[rounds]) throw new Error(`The task went wrong:\n${output.slice(-20).join("\n")}`);
  return samples;
}

function memoryOf(pid: number) {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  const mb = (field: string) => (Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) * 1024) / 1e6;
  return { residentMb: mb("VmRSS"), peakMb: mb("VmHWM") };
}

/** The mean time of the rounds after `from`, up to and including `to`. */
export const msPerRound = (samples: Sample[], from: number, to: number) =>
  (samples[to].atMs - samples[from].atMs) / (to - from);
