import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { installNvidia } from "../support/nvidia.ts";
import { BUNDLE, makeProject, scratchDir, toyConfig, writeFiles } from "../support/project.ts";

type Project = ReturnType<typeof makeProject>;
interface Finding {
  area: string;
  status: string;
  text: string;
}

async function doctor(project: Project, ...args: string[]) {
  const { code, out } = await project.cli("doctor", "--json", ...args);
  const report: { ready: boolean; findings: Finding[]; repairs: { outcome: string; detail: string }[] } = JSON.parse(
    out.slice(out.indexOf("{\n")),
  );
  const said = (status: string) =>
    report.findings.filter((finding) => finding.status === status).map(({ text }) => text);
  return { code, out, ...report, said, outcomes: report.repairs.map(({ outcome }) => outcome) };
}

function ownBin(project: Project, scripts: Record<string, string> = {}) {
  const bin = scratchDir();
  project.env.PATH = `${bin}:${project.env.PATH}`;
  for (const [name, script] of Object.entries(scripts)) {
    writeFiles(bin, { [name]: `#!/bin/sh\n${script}\n` });
    chmodSync(join(bin, name), 0o755);
  }
  return bin;
}

function buildWheel(name: string, version: string) {
  const dir = scratchDir();
  const info = `${name}-${version}.dist-info`;
  const files = {
    [`${name}.py`]: "def loss():\n    return open('value.txt').read()\n",
    [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: ${version}\n`,
    [`${info}/WHEEL`]: "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
  };
  writeFiles(dir, {
    ...files,
    [`${info}/RECORD`]: [...Object.keys(files), `${info}/RECORD`].map((path) => `${path},,\n`).join(""),
  });
  execFileSync("/usr/bin/python3", ["-m", "zipfile", "-c", "out.whl", `${name}.py`, info], { cwd: dir });
  return { [`wheels/${name}-${version}-py3-none-any.whl`]: readFileSync(join(dir, "out.whl")) };
}

const requirements = (line: string) =>
  `--no-index\r\n--find-links wheels\r\n${line}  # ours\r\npywin32; sys_platform == "win32"\r\n`;
const PYTHON = {
  agent: "echo 5 > value.txt",
  evaluation: { run: ".venv/bin/python eval.py" },
  sandbox: { read: [".venv"] },
};
const pythonProject = (config = {}) =>
  makeProject({
    ...PYTHON,
    ...config,
    files: {
      ...buildWheel("toyloss", "1.0"),
      "requirements.txt": requirements("toyloss>=1"),
      "eval.py": "import toyloss\nprint('loss:', toyloss.loss())\n",
    },
  });

describe("--fix", () => {
  test("makes a missing environment on an externally managed Python, and the task that was blocked then runs", async () => {
    const project = pythonProject();
    const system = (...args: string[]) =>
      execFileSync("python3", args, { cwd: project.dir, env: project.env, stdio: "pipe" });
    expect(() => system("-m", "pip", "install", "-r", "requirements.txt")).toThrow("externally-managed-environment");
    expect(await project.run(1)).toMatchObject({
      code: 3,
      baseline: null,
      fix: expect.stringContaining("doctor --fix"),
    });
    const before = await doctor(project);
    expect([before.code, before.ready, before.said("blocker")]).toEqual([3, false, [".venv is missing."]]);
    expect(existsSync(join(project.dir, ".venv"))).toBe(false);

    // Settings of the person's that would send packages elsewhere.
    Object.assign(project.env, { PIP_USER: "1", PIP_TARGET: join(project.home, "target") });
    const after = await doctor(project, "--fix");
    expect([after.code, after.outcomes, after.said("warning")], after.out).toEqual([0, ["done"], []]);
    expect(() => system("-c", "import toyloss")).toThrow("ModuleNotFoundError");
    expect([".local", "target"].filter((name) => existsSync(join(project.home, name)))).toEqual([]);
    expect(project.git("status", "--porcelain")).toBe("");
    expect((await doctor(project, "--fix")).repairs).toEqual([]);
    await project.cli("resume");
    expect(await project.status()).toMatchObject({ baseline: 10, best: 5 });

    project.commit({ "requirements.txt": requirements("toyloss>=2") });
    const failed = await doctor(project, "--fix");
    expect([failed.code, failed.said("warning")]).toEqual([1, [".venv lacks toyloss>=2 (it has 1.0)."]]);
    expect(failed.repairs[0]?.detail).toContain("No matching distribution");

    // As after an upgrade of the system, which takes the interpreter away.
    project.commit(buildWheel("toyloss", "2.0"));
    rmSync(join(project.dir, ".venv/bin/python3"));
    symlinkSync("/usr/bin/python3.0", join(project.dir, ".venv/bin/python3"));
    expect((await doctor(project)).said("blocker")).toEqual([".venv no longer starts."]);
    expect(await doctor(project, "--fix")).toMatchObject({ code: 0, outcomes: ["done"] });
    expect(readdirSync(project.dir).filter((name) => name.startsWith(".venv"))).toHaveLength(2);
    expect(project.git("status", "--porcelain")).toBe("");
  });

  test("goes through the policy, also when the configuration cannot be read, and never inside a round", async () => {
    const project = pythonProject({ policy: { mode: "locked" } });
    const configure = (text: string) => writeFiles(project.dir, { ".github/loopwright.yml": text });
    expect(await doctor(project, "--fix", "--approve", "--global")).toMatchObject({ code: 3, outcomes: ["denied"] });
    configure(toyConfig({ ...PYTHON, policy: { mode: "lockd" } }));
    expect(await doctor(project, "--fix")).toMatchObject({ code: 2, outcomes: [] });
    configure(toyConfig({ ...PYTHON, policy: { mode: "prompted" } }));
    expect(await doctor(project, "--fix")).toMatchObject({ code: 3, outcomes: ["needs-approval"] });
    project.env.LOOPWRIGHT_IN_ROUND = "1";
    expect(await project.cli("doctor", "--fix", "--approve")).toMatchObject({
      code: 3,
      out: expect.stringContaining("inside a round"),
    });
    expect(existsSync(join(project.dir, ".venv"))).toBe(false);

    // This Python stands for Debian's without python3-venv: the same one, with ensurepip hidden.
    delete project.env.LOOPWRIGHT_IN_ROUND;
    const hiding = scratchDir();
    const withoutE = 'for word; do shift; [ "$word" = -E ] || set -- "$@" "$word"; done';
    ownBin(project, { python3: `${withoutE}\nPYTHONPATH=${hiding} exec /usr/bin/python3 "$@"` });
    writeFiles(hiding, { "sitecustomize.py": "import sys\nsys.modules['ensurepip'] = None\n" });
    const approved = await doctor(project, "--fix", "--approve");
    expect(approved, approved.out).toMatchObject({
      code: 0,
      outcomes: ["done"],
      out: expect.stringContaining("--without-pip"),
    });
  });

  test("installs for the whole machine only with both the flag and the policy", async () => {
    const project = makeProject({ evaluation: { run: "mvn test" } });
    const bin = scratchDir();
    for (const tool of ["git", "sh", "bwrap", "cp", "env"]) symlinkSync(`/usr/bin/${tool}`, join(bin, tool));
    project.env.PATH = bin;
    const own = ownBin(project, {
      sudo: 'exec "$@"',
      later: "echo Apache Maven 3.8.7",
      "apt-get": `[ "$4" = maven ] && cp "\${0%/*}/later" "\${0%/*}/mvn"`,
    });
    expect(await doctor(project, "--fix", "--global")).toMatchObject({ code: 3, outcomes: ["denied"] });
    writeFiles(project.dir, {
      ".github/loopwright.yml": toyConfig({ evaluation: { run: "mvn test" }, policy: { mode: "open" } }),
    });
    expect(await doctor(project, "--fix")).toMatchObject({ code: 3, outcomes: ["not-asked"] });
    expect(existsSync(join(own, "mvn"))).toBe(false);
    const done = await doctor(project, "--fix", "--global");
    expect([done.code, done.said("ok")]).toEqual([0, expect.arrayContaining([`mvn 3.8.7, ${own}/mvn`])]);
  });

  test("installs a Node project's packages", async () => {
    const files = {
      "package.json": JSON.stringify({ dependencies: { local: "file:vendor/local" } }),
      "vendor/local/package.json": JSON.stringify({ name: "local", version: "1.0.0" }),
      ".npmrc": "offline=true\nupdate-notifier=false\n",
    };
    const project = makeProject({ evaluation: { run: "node eval.js" }, files });
    expect((await doctor(project)).said("warning")).toEqual(["node_modules lacks local."]);
    expect((await doctor(project, "--fix")).said("ok")).toContain("node_modules has every dependency.");
    expect(project.git("status", "--porcelain")).toBe("");
  });
});

test("doctor looks only at what the project needs, prints no secret, and asks the agent only for its version", async () => {
  const project = makeProject({
    agent: { driver: "claude" },
    setup: "pip install numpy",
    evaluation: { guards: ["docker run x"] },
  });
  const bin = ownBin(project, {
    claude: 'echo "$* $ANTHROPIC_API_KEY $HOME" >> "$0.calls"; echo "2.1.7 (Claude Code)"',
    docker: "echo Docker version 27.1.1",
  });
  writeFiles(project.home, { ".config/pip/pip.conf": "[global]\nindex-url = http://127.0.0.1/simple\n" });
  expect((await doctor(project)).said("blocker")).toEqual(["The claude driver has no key and no login."]);

  Object.assign(project.env, {
    ANTHROPIC_API_KEY: "dummy-key-1234",
    HTTP_PROXY: "http://me:hunter2x@127.0.0.1:9/t0ken",
    SSL_CERT_FILE: "/nowhere.pem",
  });
  const report = await doctor(project);
  expect([...new Set(report.findings.map(({ area }) => area))].sort().join(" ")).toBe(
    "agent containers cpu disk git github gpu memory network project python reviewer sandbox skills",
  );
  expect(report.said("ok")).toEqual(
    expect.arrayContaining([
      "HTTP_PROXY is http://127.0.0.1:9",
      expect.stringMatching(/^claude 2.1.7, with the key in ANTHROPIC_API_KEY/),
    ]),
  );
  expect(report.said("warning").join("\n")).toMatch(
    /externally managed.*sandbox hides the socket.*nowhere.pem.*pip.conf names a mirror/s,
  );
  expect(report.out + (await project.cli("doctor")).out).not.toMatch(/hunter2x|t0ken|dummy-key/);
  expect(readFileSync(join(bin, "claude.calls"), "utf8")).toMatch(/^(--version {2}\S*loopwright-doctor-\w+\n)+$/);
});

test("doctor still reports without a configuration, a commit or a repository", async () => {
  const project = makeProject();
  rmSync(join(project.dir, ".git"), { recursive: true });
  expect(await doctor(project)).toMatchObject({ code: 2, out: expect.stringContaining("git init") });
  project.git("init", "--quiet");
  expect(await doctor(project)).toMatchObject({ code: 3, out: expect.stringContaining("no commit yet") });
  rmSync(join(project.dir, ".github"), { recursive: true });
  expect(await doctor(project)).toMatchObject({ code: 2, out: expect.stringContaining("loopwright init") });
});

test("doctor checks the machine, the sandbox and the agent of a project that has no evaluation yet", async () => {
  const project = makeProject();
  writeFiles(project.dir, { ".github/loopwright.yml": "agent: { driver: command, command: 'true' }\n" });
  const { findings, said } = await doctor(project);
  expect(findings.map(({ area }) => area)).toEqual(expect.arrayContaining(["disk", "gpu", "sandbox", "agent"]));
  expect([...said("warning"), ...said("blocker")].join()).not.toContain("loopwright-eval");
});

test("an audit runs nothing from PYTHONPATH, and no program that a candidate could have changed", async () => {
  const mark = join(scratchDir(), "ran");
  const project = pythonProject({ sandbox: { write: [".venv"] } });
  writeFiles(project.dir, { ".venv/pyvenv.cfg": "", ".venv/bin/python": `#!/bin/sh\ntouch ${mark}\necho 'loss: 1'\n` });
  chmodSync(join(project.dir, ".venv/bin/python"), 0o755);
  expect((await doctor(project)).said("note").join()).toContain("sandbox.write lets candidates change .venv");
  expect(existsSync(mark)).toBe(false);

  const other = pythonProject({ evaluation: { run: "python3 eval.py" }, sandbox: {} });
  writeFiles(other.dir, {
    "sitecustomize.py": `open("${mark}", "w")\n`,
    "toyloss-1.0.dist-info/METADATA": "Name: toyloss\nVersion: 1.0\n",
  });
  other.env.PYTHONPATH = other.dir;
  expect((await doctor(other)).said("ok")).toContain("python3 has what requirements.txt asks for.");
  expect(existsSync(mark)).toBe(false);
});

describe("on a runner", () => {
  const audits = (out: string) => out.match(/\[audit\]/g)?.length ?? 0;
  const stored = (project: Project) => {
    const cache = join(project.home, ".cache/loopwright");
    return JSON.parse(readFileSync(join(cache, readdirSync(cache)[0] ?? "", "audits/local-1.json"), "utf8"));
  };

  test("the audit is full once, then light until something drifts, and a lost GPU blocks though gpus is unset", async () => {
    const project = makeProject({
      agent: "echo $((10 - LOOPWRIGHT_ROUND)) > value.txt",
      evaluation: { preconditions: ["java -version"] },
    });
    const bin = ownBin(project, { java: "echo 17.0.1" });
    installNvidia(bin, "eight");
    const first = await project.run(9, "--once", "--verbose");
    expect([audits(first.out), first.verdicts]).toEqual([1, ["kept"]]);
    expect(first.out).toContain("in use by python");
    expect(JSON.stringify(stored(project))).not.toMatch(/free|in use/);
    const next = () => project.cli("resume", "--once", "--verbose");
    expect(audits((await next()).out)).toBe(0);

    writeFiles(bin, { java: "#!/bin/sh\necho 21.0.10\n" });
    const drifted = await next();
    expect([audits(drifted.out), drifted.out]).toEqual([1, expect.stringContaining("after a change to java")]);

    installNvidia(bin, "mismatch");
    expect((await next()).code).toBe(3);
    const blocked = await project.status();
    expect(blocked.reason).toMatch(/baseline was measured on NVIDIA H100.*version mismatch/);
    expect([blocked.rounds.length, stored(project).blockers]).toEqual([3, [blocked.reason]]);

    installNvidia(bin, "eight");
    expect((await next()).code).toBe(0);
    expect([(await project.status()).best, stored(project).blockers]).toEqual([6, []]);
  });

  test("code that plainly needs CUDA blocks before the baseline, unless gpus is 0 or only an agent wrote it", async () => {
    const script = (line: string) =>
      `class Model:\n    def cuda(self): pass\n${line}\nprint("loss:", open("value.txt").read())\n`;
    const evaluation = { run: "python3 train.py", edit: ["train.py", "value.txt"] };
    const project = makeProject({ evaluation, files: { "train.py": script("Model().cuda()") } });
    installNvidia(ownBin(project), "none");
    expect(await project.run(1)).toMatchObject({
      code: 3,
      baseline: null,
      reason: expect.stringContaining("train.py:3 uses CUDA"),
    });
    project.commit({ ".github/loopwright.yml": toyConfig({ evaluation: { ...evaluation, gpus: 0 } }) });
    expect(await project.run(1)).toMatchObject({ code: 0, baseline: 10 });

    const agent = "echo 'Model().cuda()' >> train.py; echo $((10 - LOOPWRIGHT_ROUND)) > value.txt";
    project.commit({ "train.py": script(""), ".github/loopwright.yml": toyConfig({ agent, evaluation }) });
    await project.run(2, "--once");
    rmSync(join(project.home, ".cache"), { recursive: true });
    expect((await project.cli("resume")).code).toBe(0);
    expect((await project.status()).best).toBe(8);
  });
});

test("on Ubuntu 24.04 the advice is a command that loads bubblewrap's profile, and leaves the sandbox on", () => {
  const project = makeProject();
  const refusal = "echo 'bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted' >&2; exit 1";
  const bin = ownBin(project, { bwrap: refusal, sudo: 'echo "$@"' });
  writeFiles(project.root, { "kernel/apparmor_restrict_unprivileged_userns": "1\n" });
  const ubuntu = ["--dev-bind", "/", "/", "--ro-bind", join(project.root, "kernel"), "/proc/sys/kernel"];
  const options = { cwd: project.dir, env: project.env, encoding: "utf8" } as const;
  const { stdout } = spawnSync("/usr/bin/bwrap", [...ubuntu, process.execPath, BUNDLE, "doctor"], options);

  expect(stdout).toContain(`put that before ${bin}/bwrap on PATH`);
  expect(stdout).not.toMatch(/kind: none|sysctl/);
  const pasted = /sudo .*/.exec(stdout)?.[0] ?? "";
  expect(spawnSync("sh", ["-c", pasted], options).stdout.trim().split("\n")).toEqual([
    "apt-get update",
    "apt-get install -y bubblewrap apparmor-profiles",
    "install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/",
    "apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict",
  ]);
});

test("a cap above the machine's memory, and an absent holdout whose name opens a file's, are named", async () => {
  const project = makeProject({
    files: { "test_split.py": "" },
    sandbox: { memory: "900TB" },
    evaluation: { holdout: { score: "true", paths: ["test"] } },
  });
  const { said } = await doctor(project);
  expect(said("warning")).toContainEqual(expect.stringMatching(/^sandbox.memory is 900TB, and this machine has \d/));
  expect(said("blocker")).toEqual(["holdout.paths names test, which does not exist."]);
});
