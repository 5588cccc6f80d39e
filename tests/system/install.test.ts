import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { projectFiles, tools } from "../rig/index.ts";
import { openProject, scratchDir, TOY_FILES, writeFiles } from "../support/project.ts";
import { committed, gitCommandsIn } from "./init-project.ts";
import { COUNT_DOWN, openTask } from "./task.ts";

const contentsOf = (files) =>
  Object.fromEntries(Object.entries(files).map(([path, file]) => [path, file.executable ?? file]));
const textsOf = (files) => Object.fromEntries(Object.entries(files).map(([path, file]) => [path, String(file)]));
const filesOf = (project) =>
  Object.fromEntries(committed(project).map((path) => [path, readFileSync(join(project.dir, path))]));

test.each([
  [process.version, process.execPath],
  ["v24", tools.node24],
])(
  "on Node %s a tarball and a git URL install the same files, which run the demo and set up a repository that works",
  async (version, node) => {
    const root = scratchDir();
    const source = openProject(root, join(root, "source"));
    const prefix = join(root, "prefix");
    // Offline and with an empty cache, an install that wanted any other package would fail.
    const npm = { npm_config_prefix: prefix, npm_config_offline: "true", npm_config_update_notifier: "false" };
    const env = { ...npm, HOME: source.home, TMPDIR: root, PATH: `${prefix}/bin:${dirname(node)}:/usr/bin:/bin` };
    const sh = async (command: string, cwd = root) =>
      (await promisify(execFile)("sh", ["-ec", command], { cwd, env })).stdout.trim();
    expect(await sh("node --version")).toContain(version);

    mkdirSync(source.dir);
    source.git("init", "--quiet");
    source.commit(contentsOf(projectFiles("")));
    await sh(`npm install --global ./${await sh("npm pack --silent ./source")}`);
    await sh(`npm install --global --prefix from-git git+file://${source.dir}`);
    rmSync(source.dir, { recursive: true });
    const listing = "find . -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort";
    expect(await sh(listing, join(root, "from-git"))).toBe(await sh(listing, prefix));
    const installed = join(prefix, "lib/node_modules/loopwright");
    expect(readdirSync(installed)).toEqual(expect.arrayContaining(["LICENSE", "loopwright.schema.json"]));
    expect(existsSync(join(installed, "node_modules"))).toBe(false);

    const demo = /Scratch repository: (.*)/.exec(await sh("loopwright demo --rounds 1"))[1];
    expect(JSON.parse(await sh("loopwright status --json", demo))).toMatchObject({
      state: "done",
      baseline: expect.any(Number),
      rounds: [{ metric: expect.any(Number) }],
    });

    await sh("loopwright example fashion-mnist");
    for (const [name, dir] of Object.entries({ cartpole: demo, "fashion-mnist": join(root, "fashion-mnist") }))
      expect(textsOf(filesOf(openProject(root, dir)))).toEqual(textsOf(contentsOf(projectFiles(`examples/${name}`))));

    const project = openProject(root, join(root, "project"));
    writeFiles(project.dir, TOY_FILES);
    const answers = `--run "sh eval.sh" --metric loss --edit value.txt --rounds 1 --agent-command '${COUNT_DOWN}'`;
    await sh(gitCommandsIn(await sh(`loopwright init --auto ${answers}`, project.dir)), project.dir);
    const files = filesOf(project);
    const skills = Object.keys(projectFiles("skills", ".github/actions/loopwright/skills"));
    expect(Object.keys(files)).toEqual(
      expect.arrayContaining([...skills, ".github/actions/loopwright/dist/licenses.txt"]),
    );

    const task = await openTask({ files, node });
    await task.label();
    expect(task.state(), task.rig.report()).toMatchObject({
      status: "done",
      progress: { rounds: 1 },
      branch: { incumbent: { metric: 9 } },
    });
  },
);
