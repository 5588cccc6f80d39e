import { chmodSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { BUNDLE, byRound, makeProject, toyConfig, writeFiles } from "../support/project.ts";
import { agentProject } from "./agent-project.ts";
import { agent as claude } from "./agents/claude.ts";

type Project = ReturnType<typeof makeProject>;

const LEARN = byRound(
  "echo 5 > value.txt; echo Halve the value; echo Lesson: Smaller values lower the loss",
  "echo 20 > value.txt; echo Double the value",
);
/** Plays the dream's agents from two committed files, in which LESSON stands for the id of the inbox's lesson. */
const AGENT = `case $LOOPWRIGHT_ROLE in
dream) lesson=$(grep -o '"id":"m-[0-9a-f]*","kind":"note","text":"Smaller' | cut -d'"' -f4); sed "s/LESSON/$lesson/" proposal.txt ;;
review) cat verdicts.txt ;;
*) ${LEARN} ;;
esac`;
const NO_AGENT = { memory: { "dream-agent": false } };

const memory = (project: Project, path: string) => project.git("show", `loopwright/memory:${path}`);
const entries = async (project: Project) => JSON.parse((await project.cli("memory", "list", "--json")).out).entries;
const useOf = (project: Project, task: string, round = 1) =>
  JSON.parse(project.ledger(`run-sets/run-00${round}/record.json`, task)).memory;

async function ok(project: Project, ...args: string[]) {
  const { code, out } = await project.cli(...args);
  expect(code, out).toBe(0);
  return out;
}

/** Puts a script in front of git, which finds the real one as $git. */
function wrapGit(project: Project, script: string) {
  writeFiles(project.root, { "bin/git": `#!/bin/sh\ngit=/usr/bin/git\n${script}\nexec $git "$@"\n` });
  chmodSync(join(project.root, "bin/git"), 0o755);
  const { PATH } = project.env;
  project.env.PATH = `${join(project.root, "bin")}:${PATH}`;
  return () => Object.assign(project.env, { PATH });
}

it("in a clone, each command says where the tasks and the memory of GitHub are", async () => {
  const project = makeProject();
  project.git("remote", "add", "origin", project.dir);
  expect((await project.cli("status")).out).toContain("For tasks on GitHub, run git fetch.");
  project.git("update-ref", "refs/remotes/origin/loopwright/memory", "HEAD");
  for (const command of ["memory recall loss", "memory log", "memory rollback 1", "memory show m-1", "dream --dry-run"])
    expect((await project.cli(...command.split(" "))).out, command).toContain("add --remote origin");
  expect(await entries(project)).toEqual([]);
  await ok(project, "memory", "add", "Keep it small");
  expect(memory(project, "AUDIT_LOG.md")).toContain("`--remote origin`");
});

it("the dream's agent changes memory only with real evidence and a second agent's word, and only when something is new", async () => {
  const project = makeProject({ agent: AGENT });
  await project.run(2);
  const rule = /m-\w{8}/.exec(await ok(project, "memory", "add", "Never touch the tokenizer"))?.[0];
  const promote = (round: number) => ({
    op: "promote",
    id: "LESSON",
    evidence: [{ task: "local-1", round }],
    reason: "It tests it.",
  });
  const pass = JSON.stringify({ verdicts: [{ number: 1, pass: true, reason: "The round halves the value." }] });
  const start = project.git("rev-parse", "loopwright/memory");
  const dreamWith = async (proposal: string | object[], verdicts: string) => {
    project.git("update-ref", "refs/heads/loopwright/memory", start);
    project.commit({
      "proposal.txt": typeof proposal === "string" ? proposal : JSON.stringify({ operations: proposal }),
      "verdicts.txt": verdicts,
    });
    const report = await ok(project, "dream");
    return { report, places: (await entries(project)).map(({ place, text }) => `${place}: ${text}`).sort() };
  };
  const byRules = [
    "active: Never touch the tokenizer",
    "inbox: Smaller values lower the loss",
    "learnings: Double the value",
    "learnings: Halve the value",
  ];

  expect(await ok(project, "dream", "--dry-run")).toMatch(
    /promoted m-\w+ \(Halve the value\).*\(Dead end: Double the value\).*calls no model/s,
  );
  expect(project.git("rev-parse", "loopwright/memory")).toBe(start);

  const malformed = await dreamWith([promote(1), { op: "delete", id: rule }], pass);
  expect(malformed).toEqual({ report: expect.stringContaining("no readable answer"), places: byRules });

  const invented = await dreamWith([promote(7), { op: "archive", id: rule, reason: "The file is long." }], pass);
  expect(invented.places).toEqual(byRules);
  expect(invented.report).toContain("no ledger has a measurement for task local-1, round 7");
  expect(invented.report).toContain(`Refused to archive ${rule}: it is a person's entry`);

  const unreviewed = await dreamWith([promote(1)], "Looks good to me!");
  expect(unreviewed).toEqual({ report: expect.stringContaining("gave no verdict"), places: byRules });

  const { report, places } = await dreamWith([promote(1)], pass);
  expect(places).toContain("learnings: Smaller values lower the loss");
  const transcript = /passed it: "The round halves the value\." \((\S+)\)/.exec(report)?.[1];
  expect(memory(project, transcript)).toContain(pass);
  expect(memory(project, "AUDIT_LOG.md")).toContain("The round halves the value");

  project.commit({ "proposal.txt": "It must not be asked again." });
  const again = await ok(project, "dream");
  expect(again).toContain("Nothing is new, so no model was called");
  expect(project.git("ls-tree", "--name-only", "loopwright/memory:ARCHIVE/dreams").split("\n")).toHaveLength(1);
  expect(again).toContain("(Halve the value)");
  expect(project.git("status", "--porcelain")).toBe("");

  const lesson = (await entries(project)).find(({ kind, place }) => kind === "note" && place === "learnings");
  expect(await ok(project, "memory", "rollback", "--entry", lesson.id)).toContain("Undid change 2");
  expect(memory(project, "LEARNINGS.md")).not.toContain("Smaller values");
  expect(memory(project, `ARCHIVE/${lesson.added.slice(0, 7)}.md`)).toContain("Smaller values");
  expect(await project.cli("memory", "rollback", "9")).toMatchObject({
    code: 2,
    out: expect.stringContaining("The latest is 3"),
  });
});

it("Claude Code dreams and reviews in two conversations, and is asked again only after a refusal", async () => {
  let refusing = false;
  const { project, server } = await agentProject(claude, ({ prompt, toolResults }) => {
    if (refusing) return { status: 401 };
    const id = /"id":"(m-\w+)","kind":"route"/.exec(prompt)?.[1];
    if (prompt.includes("## Operation 1"))
      return { text: '{ "verdicts": [{ "number": 1, "pass": true, "reason": "It follows." }] }' };
    if (id)
      return {
        text: JSON.stringify({ operations: [{ op: "annotate", id, avoid: "Near zero", reason: "It has a floor." }] }),
      };
    return toolResults.length > 0 ? { text: "Halve the value" } : { bash: "echo 5 > value.txt" };
  });
  await project.run(1);
  refusing = true;
  expect(await ok(project, "dream")).toMatch(/promoted m-[\s\S]*asks the agent again[\s\S]*authentication/);
  refusing = false;
  const before = server.requests.length;
  expect(await ok(project, "dream")).toMatch(
    /A second agent \(claude.*passed it: "It follows."[\s\S]*Spent: 240 tokens/,
  );
  expect(memory(project, "LEARNINGS.md")).toContain("Avoid: Near zero");
  await ok(project, "dream");
  expect(server.requests.slice(before).map(({ prompt }) => prompt.includes("You are tidying the memory"))).toEqual([
    true,
    false,
  ]);
});

it("a dream that is killed after any git command, or races a remember, loses nothing", async () => {
  const project = makeProject({ agent: LEARN, ...NO_AGENT });
  await project.run(2);
  await ok(project, "memory", "add", "Never touch the tokenizer");
  const start = project.git("rev-parse", "loopwright/memory");
  const counter = join(project.root, "calls");
  const restore = wrapGit(
    project,
    `if [ -n "$KILL_AFTER" ]; then n=$KILL_AFTER; unset KILL_AFTER; echo >> ${counter}
  if [ "$(wc -l < ${counter})" -ge "$n" ]; then $git "$@"; kill -9 $PPID; exit; fi
fi`,
  );
  let kills = 0;
  while (project.git("rev-parse", "loopwright/memory") === start) {
    rmSync(counter, { force: true });
    project.env.KILL_AFTER = String(++kills);
    const { code, out } = await project.cli("dream");
    delete project.env.KILL_AFTER;
    expect(code, out).toBeNull();
  }
  expect(kills).toBeGreaterThan(10);
  restore();
  await ok(project, "dream");
  const whole = (await entries(project)).map(({ text }) => text).sort();
  expect(whole).toEqual([
    "Double the value",
    "Halve the value",
    "Never touch the tokenizer",
    "Smaller values lower the loss",
  ]);
  expect(memory(project, "AUDIT_LOG.md").match(/^## Change/gm)).toHaveLength(2);

  project.git("update-ref", "refs/heads/loopwright/memory", start);
  const raced = join(project.root, "raced");
  const remember = `env -i PATH=/usr/bin:/bin HOME=${project.root}/other ${process.execPath} ${BUNDLE} --project-dir ${project.dir} memory add Log every run`;
  wrapGit(project, `if [ "$1" = push ] && [ ! -e ${raced} ]; then ${remember} > ${raced}; fi`);
  await ok(project, "dream");
  expect(readFileSync(raced, "utf8")).toContain("Remembered");
  expect((await entries(project)).map(({ text }) => text).sort()).toEqual([...whole, "Log every run"].sort());
});

it("the tune driver starts from another repository's route, a round only looks at the memory, and a route that fails is archived", async () => {
  const tune = (memory: object) => ({
    agent: { tune: { file: "params.json", parameters: { x: { min: 0, max: 1 } } } },
    evaluation: { edit: ["params.json"], run: `node -p "'loss: ' + (require('./params.json').x - 0.8) ** 2"` },
    files: { "params.json": '{ "x": 0.05 }' },
    memory,
  });
  const team = makeProject(tune({}));
  await team.run(3);
  expect(await ok(team, "dream")).toContain("No agent is configured that can read");
  const route = (await entries(team)).find(({ kind }) => kind === "route");
  const teamTip = team.git("rev-parse", "loopwright/memory");

  const project = makeProject(tune({ also: [team.dir, "./notes", "/no/such/folder"] }));
  writeFiles(project.dir, { "notes/LEARNINGS.md": "\uFEFF## Dead ends\r\n\r\n* To lower the loss, x=0 is no use\r\n" });
  const calls = join(project.root, "calls");
  wrapGit(project, `case "$*" in *loopwright/memory*) echo "$1 $GIT_DIR" >> ${calls} ;; esac`);
  const { out, rounds } = await project.run(2);
  expect(out).toContain("Going on without the memory of /no/such/folder");
  expect(rounds[0].verdict).toBe("kept");
  expect(JSON.parse(project.ledger("run-sets/run-001/record.json")).idea).toBe(route.text);
  expect(project.ledger("run-sets/run-001/brief.md")).toContain("x=0 is no use");
  expect(useOf(project, "local-1")).toMatchObject({ given: expect.arrayContaining([route.id]), used: [route.id] });
  expect(useOf(project, "local-1", 2).given).not.toContain(route.id);
  // Its own branch is read in place and the team's is fetched, in each of two rounds.
  expect(readFileSync(calls, "utf8").match(/^\S+/gm).sort()).toEqual(["fetch", "fetch", "rev-parse", "rev-parse"]);
  expect(team.git("rev-parse", "loopwright/memory")).toBe(teamTip);
  expect(project.git("branch", "--list", "loopwright/memory")).toBe("");

  // The project changes, so that the route misleads.
  team.commit({ ".github/loopwright.yml": team.git("show", "HEAD:.github/loopwright.yml").replace("0.8", "0.05") });
  for (const _ of [1, 2]) expect((await team.run(1)).verdicts).toEqual(["discarded"]);
  expect(await ok(team, "dream")).toContain(`archived ${route.id}`);
  expect(await entries(team)).toContainEqual(
    expect.objectContaining({ kind: "dead-end", place: "learnings", text: route.text }),
  );
});

it("a person edits the branch by hand, and is told when it cannot be written", async () => {
  const project = makeProject(NO_AGENT);
  await ok(project, "memory", "add", "Never touch the tokenizer");
  project.git("checkout", "--quiet", "loopwright/memory");
  const page = `${readFileSync(join(project.dir, "ACTIVE.md"), "utf8")}\nOur own\n-------\n\n1. One GPU   until 03/04/2031\n`;
  project.commit({ "ACTIVE.md": page });
  expect(await project.cli("memory", "add", "Log every run")).toMatchObject({
    code: 2,
    out: expect.stringContaining("is checked out"),
  });
  project.git("checkout", "--quiet", "trunk");
  expect(await ok(project, "dream")).toContain('"until 03/04/2031" is no clear date');
  expect(`${memory(project, "ACTIVE.md")}\n`).toBe(page);
  expect(await ok(project, "memory", "log")).toMatch(/by a hand edit\s+- added m-\w+ \(One GPU/);

  // The latest change is a hand edit that no write has recorded yet.
  project.git("checkout", "--quiet", "loopwright/memory");
  project.commit({ "ACTIVE.md": `${page}2. A slip\n` });
  project.git("checkout", "--quiet", "trunk");
  expect(await ok(project, "memory", "log")).toContain("(A slip)");
  await ok(project, "memory", "rollback");
  expect(`${memory(project, "ACTIVE.md")}\n`).toBe(page);
});

it("the dream reports broken skills, drifted files and a task that waits, and names the next round", async () => {
  const project = makeProject({ agent: LEARN, ...NO_AGENT });
  await ok(project, "init", "--auto");
  project.commit({});
  await project.run(1);
  expect(await ok(project, "dream")).toMatch(/Nothing needs a person[\s\S]*Compared the workflows/);

  await ok(project, "run", "--goal", "Lower the loss again", "--no-run");
  rmSync(join(project.dir, ".github/workflows/loopwright-dream.yml"));
  const config = readFileSync(join(project.dir, ".github/loopwright.yml"), "utf8");
  project.commit({
    ".github/loopwright.yml": config.replace("run: sh eval.sh", "run: sh eval.sh\n    timeout: 5h"),
    ".github/loopwright/skills/traps/SKILL.md": "No front matter.\n",
  });
  const report = await ok(project, "dream");
  expect(report).toContain("Task local-2, waiting for a person. It is paused");
  expect(report).toContain("traps/SKILL.md:1: it has no front matter");
  expect(report).toContain("loopwright-dream.yml is missing");
  expect(report).toContain("loopwright-round.yml has fallen behind");
  expect(report).toMatch(/In task local-2, try "Halve the value" \(m-\w+; task local-1, round 1: gain \+5/);
});

describe("the capability search", () => {
  const skill = (about: string, body: string) => `---\nname: x\ndescription: ${about}\n---\n\n${body}\n`;
  const COPY = "echo 5 > value.txt; echo Idea; cat .git/loopwright/capability.md || true";

  /** A folder stands in for GitHub, since git reads both alike. */
  function withServer(toy: object, files = {}) {
    const catalogue = {
      name: "official",
      plugins: [
        { name: "slides", description: "Make slide decks", source: "./slides" },
        {
          name: "remote",
          description: "Lower the loss, lower the loss",
          source: { source: "github", repo: "someone/else" },
        },
        { name: "training", description: "Ways to lower a model's loss in training", source: "./plugins/training" },
      ],
    };
    const market = makeProject({
      files: {
        ".claude-plugin/marketplace.json": JSON.stringify(catalogue),
        "plugins/training/skills/a/SKILL.md": skill("Training", "From the plugin."),
      },
    });
    market.git("clone", "--quiet", "--bare", ".", join(market.root, "lab/plugins.git"));
    const project = makeProject({ agent: COPY, files, ...toy });
    project.env.GITHUB_SERVER_URL = market.root;
    return project;
  }
  const LOCAL = { ".claude/skills/loss/SKILL.md": skill("How to lower the loss", "From the project.") };
  const statuses = ({ layers }) => layers.map(({ status }) => status);

  it("takes an allowed marketplace's plugin, and when the task is stuck goes on to the next", async () => {
    const project = withServer(
      {
        memory: { marketplaces: ["lab/plugins"], projects: ["lab/missing"] },
        stuck: { refine: 1, pivot: 1, pivots: 9 },
      },
      LOCAL,
    );
    await project.run(4);
    const [first, second, third, fourth] = [1, 2, 3, 4].map((round) => useOf(project, "local-1", round).search);
    expect(first).toMatchObject({
      trigger: "no route fits",
      chosen: { name: "training@official" },
      rejected: [{ name: "remote@official" }],
      reachedOutside: true,
    });
    expect(statuses(first)).toEqual(["skipped", "searched", "skipped", "skipped"]);
    expect(project.ledger("run-sets/run-001/report.md")).toContain("From the plugin.");
    expect(second).toBeUndefined();
    expect(third).toMatchObject({ trigger: "stuck", chosen: { layer: "local skills" } });
    expect([fourth.chosen, statuses(fourth)]).toEqual([null, ["skipped", "searched", "searched", "blocked"]]);
  });

  it("is not told of where there was nothing to look at", async () => {
    const project = withServer({}, {});
    await project.run(1);
    expect(useOf(project, "local-1").search).toBeUndefined();
    expect(project.ledger("run-sets/run-001/report.md")).not.toContain("Capability search");
  });

  it("installs nothing that the policy denies, but uses a plugin that the project has enabled", async () => {
    const toy = { memory: { marketplaces: ["lab/plugins"] }, policy: { actions: { "install-packages": "deny" } } };
    const project = withServer(toy, LOCAL);
    await project.run(1);
    const denied = useOf(project, "local-1").search;
    expect(statuses(denied)).toEqual(["skipped", "blocked", "searched", "skipped"]);
    expect(project.ledger("run-sets/run-001/report.md")).toMatch(/From the project\.[\s\S]*installing is denied/);

    project.commit({ ".claude/settings.json": '{ "enabledPlugins": { "training@official": true } }' });
    await project.run(1);
    expect(useOf(project, "local-2").search.chosen).toMatchObject({ layer: "enabled plugins" });

    project.commit({ ".github/loopwright.yml": toyConfig({ agent: COPY }) });
    const reached = join(project.root, "reached");
    wrapGit(project, `case "$GIT_DIR" in */tip.git*) touch ${reached} ;; esac`);
    await project.run(1);
    expect(useOf(project, "local-3").search).toMatchObject({
      reachedOutside: false,
      chosen: { layer: "local skills" },
    });
    expect(existsSync(reached)).toBe(false);
  });
});
