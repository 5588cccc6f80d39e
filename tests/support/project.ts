import { execFileSync, spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BUNDLE = join(ROOT, "dist/loopwright.mjs");
/** `npm test` needs no bubblewrap. The system tests run inside it. */
export const SANDBOX = process.env.LOOPWRIGHT_TEST_SANDBOX ?? "none";

export function scratchDir() {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "loopwright-test-")));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  return dir;
}

export function writeFiles(dir: string, files: Record<string, string | Buffer>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
}

/** A shell command that waits until the test calls `open`. A sandbox needs `dir` under `read`. */
export function makeGate() {
  const dir = scratchDir();
  return { dir, wait: `until [ -e ${dir}/open ]; do sleep 0.1; done`, open: () => writeFiles(dir, { open: "" }) };
}

/** A shell agent that runs one script a round. */
export const byRound = (...scripts: string[]) =>
  `case $LOOPWRIGHT_ROUND in\n${scripts.map((script, index) => `${index + 1}) ${script}\n;;`).join("\n")}\nesac`;

/** The configuration of a toy project, whose loss is whatever value.txt says. */
export function toyConfig({ agent = "true", evaluation = {}, ...config }: Toy = {}) {
  return stringify({
    agent: typeof agent === "string" ? { driver: "command", command: agent } : agent,
    evaluations: {
      default: {
        edit: ["value.txt"],
        run: "sh eval.sh",
        metric: "loss",
        direction: "minimize",
        noise: "none",
        ...evaluation,
      },
    },
    ...config,
    sandbox: { kind: SANDBOX, ...config.sandbox },
  });
}

export const TOY_FILES = { "value.txt": "10\n", "eval.sh": 'echo "loss: $(cat value.txt)"\n' };

interface Toy {
  agent?: string | object;
  evaluation?: object;
  sandbox?: object;
  [key: string]: unknown;
}

/** A real repository with a home folder of its own, and the command line to use on it. */
export function makeProject({ files = {}, ...toy }: Toy & { files?: Record<string, string | Buffer> } = {}) {
  const root = scratchDir();
  const project = openProject(root, join(root, "project"));
  mkdirSync(project.dir);
  project.git("init", "--quiet", "--initial-branch=trunk");
  project.commit({ ...TOY_FILES, ".github/loopwright.yml": toyConfig(toy), ...files });
  return project;
}

export function openProject(root: string, dir: string) {
  const home = join(root, "home");
  writeFiles(home, { ".gitconfig": "[user]\nname = writer\nemail = writer@example.invalid\n" });
  const env: Record<string, string> = {
    PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
    HOME: home,
    // Each test is a machine of its own, and does not queue behind the others.
    LOOPWRIGHT_DEVICE_POOL: root,
    // A line for each phase shows what was run, and what was not.
    LOOPWRIGHT_PROGRESS: "plain",
    // Where Slurm is installed, it would find the real cluster, or look for one by DNS.
    SLURM_CONF: "/dev/null",
  };
  const git = (...args: string[]) =>
    execFileSync("git", args, { cwd: dir, env, encoding: "utf8", stdio: "pipe", maxBuffer: 1e9 }).trimEnd();

  const launcher = [process.execPath, BUNDLE];
  const start = (...args: string[]) => {
    const child = spawn(launcher[0], [...launcher.slice(1), ...args], {
      cwd: dir,
      env,
      stdio: ["ignore", "pipe", "pipe"],
    });
    const result = { code: null as number | null, out: "" };
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => {
        result.out += text;
      });
    }
    const done = new Promise<typeof result>((resolve) => child.on("close", (code) => resolve({ ...result, code })));
    return { child, done, output: () => result.out };
  };
  const cli = (...args: string[]) => start(...args).done;
  const status = async (...args: string[]) => JSON.parse((await cli("status", "--json", ...args)).out);

  return {
    root,
    dir,
    home,
    env,
    git,
    /** The command before the arguments. A test may change it. */
    launcher,
    start,
    cli,
    status,
    commit(files: Record<string, string | Buffer>) {
      writeFiles(dir, files);
      git("add", "--all");
      git("commit", "--quiet", "--message=Change the project");
      return git("rev-parse", "HEAD");
    },
    /** Runs a new task, and returns the exit code, the output and the status. */
    async run(rounds: number, ...args: string[]) {
      const result = await cli("run", "--goal", "Lower the loss", "--rounds", String(rounds), ...args);
      if (result.code === 1 || result.code === 2) throw new Error(result.out);
      const state = await status();
      return { ...state, ...result, verdicts: state.rounds.map(({ verdict }) => verdict) };
    },
    ledger: (path: string, task = "local-1") => git("show", `loopwright/ledger/${task}:${path}`),
    /** Every object in the repository, as text. */
    everything: () => git("cat-file", "--batch-all-objects", "--batch"),
  };
}

/** The command lines of living processes that hold `mark`. */
export function processesWith(mark: string) {
  const lines = readdirSync("/proc").map((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ");
    } catch {
      return "";
    }
  });
  return lines.filter((line) => line.includes(mark));
}

/** A long sleep that no other test uses, so that its processes can be found. */
export const uniqueSleep = () => `sleep 600.${Math.floor(Math.random() * 1e9)}`;
