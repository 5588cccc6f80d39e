import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { LIMITS } from "../../src/engine/base/limits.ts";
import { byRound, makeGate, makeProject, scratchDir } from "../support/project.ts";

const ROUNDS = ".git/loopwright/rounds";
const NOTEBOOK = '"$LOOPWRIGHT_NOTEBOOK"';
const set = (value: number) => `echo ${value} > value.txt`;
const CURVE = 'for step in 1 2 3; do echo "step $step loss: $(($(cat value.txt) + 3 - step))"; done\n';
const logOf = (project, round: number, file = "agent.log") => project.ledger(`run-sets/run-00${round}/${file}`);

describe("earlier rounds' files", () => {
  test("a round, its repair and a plan get them, git applies the diffs, and no run sees them", async () => {
    const list = `(cd ${ROUNDS} && echo */*)`;
    const rounds = byRound(
      `${set(12)}; printf 'caf\\351\\n' > latin.txt; printf '\\0\\1' > blob.bin; echo Raise it; echo Hypothesis: more is more`,
      `git apply ${ROUNDS}/1/diff.patch && cat value.txt && od -An -tx1 latin.txt blob.bin; cat ${ROUNDS}/0/log.txt ${ROUNDS}/1/note.md ${ROUNDS}/1/curves.csv; echo x > value.txt`,
    );
    const project = makeProject({
      agent: `case $LOOPWRIGHT_ROLE in propose) ${rounds};; *) ${list}; ${set(9)};; esac`,
      evaluation: { edit: ["value.txt", "latin.txt", "blob.bin"] },
      files: { "eval.sh": `[ ! -e ${ROUNDS} ] && [ -z ${NOTEBOOK} ] && grep -q '[0-9]' value.txt || exit 9\n${CURVE}` },
    });
    await project.run(3, "--no-run");
    await project.cli("resume", "--once");
    await project.cli("resume", "--once");
    await project.cli("plan", "--refresh");

    expect((await project.status()).rounds).toMatchObject([{ verdict: "discarded" }, { verdict: "kept", metric: 9 }]);
    const seen = logOf(project, 2);
    expect(seen).toMatch(/^12\n 63 61 66 e9 0a 00 01\n/);
    expect(seen).toContain("step 3 loss: 10");
    expect(seen).toMatch(/# Round 1, discarded: Raise it[\s\S]*Hypothesis: more is more/);
    expect(seen).toMatch(/^loss,3,[\d.]+,12$/m);
    const first = "0/curves.csv 0/log.txt 0/note.md 1/curves.csv 1/diff.patch 1/log.txt 1/note.md";
    expect(logOf(project, 2, "repair-1.log").trim()).toBe(first);
    expect(project.ledger("plans/001/agent.log")).toContain(`${first} 2/curves.csv 2/diff.patch`);
    expect(logOf(project, 2, "diff.patch")).toContain("-10\n+9");
    expect(logOf(project, 2, "brief.md")).toContain(`${ROUNDS}/N/`);
  });

  test("what an agent does to them reaches no later round, and a machine with no cache gets them again", async () => {
    const spoil = `chmod -R u+w ${ROUNDS}/; echo forged > ${ROUNDS}/1/note.md; rm ${ROUNDS}/0/log.txt; mkdir ${ROUNDS}/7 ${ROUNDS}/mine`;
    const look = `(cd ${ROUNDS} && echo * 0/*); head -qn1 ${ROUNDS}/1/note.md`;
    const project = makeProject({
      agent: byRound(`${set(11)}; echo First`, `${spoil}; ${set(12)}`, `${look}; ${set(13)}`, look),
    });
    project.env.LOOPWRIGHT_CACHE_DIR = join(project.root, "cache");
    await project.run(3);
    expect(logOf(project, 3).trim()).toBe("0 1 2 0/curves.csv 0/log.txt 0/note.md\n# Round 1, discarded: First");
    rmSync(project.env.LOOPWRIGHT_CACHE_DIR, { recursive: true });
    await project.cli("resume", "--rounds", "4");
    expect(logOf(project, 4).trim()).toBe("0 1 2 3 0/curves.csv 0/log.txt 0/note.md\n# Round 1, discarded: First");
  });

  test("they hold nothing of the holdout, the rubric, a reviewer's words or a secret, also after a claim", async () => {
    const answer = (pass: boolean) => `echo '{"pass": ${pass}, "score": 0.5, "findings": ["FINDING on the rubric"]}'`;
    const project = makeProject({
      agent: byRound(set(8), set(9), `cat ${ROUNDS}/*/* .git/loopwright/history.tsv >&2`),
      reviewer: {
        driver: "command",
        command: `cat; if grep -q 8 value.txt; then ${answer(false)}; else ${answer(true)}; fi`,
      },
      evaluation: {
        rubric: "rubric.md",
        env: ["API_TOKEN"],
        holdout: { paths: ["held"], score: "cat held/score.txt" },
      },
      files: {
        "rubric.md": "RUBRIC\n",
        "held/score.txt": "HELD loss: 777\n",
        "eval.sh": 'echo "using $API_TOKEN"; echo "loss: $(cat value.txt)"\n',
      },
    });
    project.env.API_TOKEN = "tok-SECRET-12345";
    expect((await project.run(2)).verdicts).toEqual(["discarded", "kept"]);
    // The ledger has all of these, so their absence below is not for want of a source.
    const stored = project.git("grep", "-h", "", "loopwright/ledger/local-1");
    for (const word of ["FINDING", "RUBRIC", "HELD loss: 777"]) expect(stored).toContain(word);
    await project.cli("resume", "--rounds", "3");
    const seen = logOf(project, 3);
    expect(seen).toContain("The reviewer refused it.");
    expect(seen).toContain("using ***");
    expect(seen).not.toMatch(/FINDING|RUBRIC|HELD|loss: 777|SECRET/);
  });

  test("a patch leaves out a file that would take it past its limit, says so, and still applies", async () => {
    const project = makeProject({
      agent: byRound(
        `${set(11)}; seq 200000 > big.txt`,
        `git apply ${ROUNDS}/1/diff.patch; cat value.txt; head -n1 ${ROUNDS}/1/diff.patch`,
      ),
      evaluation: { edit: ["value.txt", "big.txt"] },
    });
    await project.run(2);
    expect(logOf(project, 2).trim()).toBe("11\nLeft out, as a patch holds 1 MB: diff --git a/big.txt b/big.txt");
  });
});

test("the brief offers near misses once the search has stalled", async () => {
  const project = makeProject({ agent: byRound(set(50), `${set(11)}; echo Widen it`, set(12)), stuck: { refine: 2 } });
  await project.run(3);
  expect(logOf(project, 2, "brief.md")).not.toContain("## Near misses");
  expect(logOf(project, 3, "brief.md")).toMatch(
    /## Near misses\n\n.*`Builds on: N`.*\n\n- 2 discarded at 11, 1 worse: Widen it\n\n/,
  );
});

describe("the notebook", () => {
  test("later rounds get it on any machine, with a repair's lines, masked, and quoted in the brief as data", async () => {
    const rounds = byRound(
      `printf 'Wider is slower\\n## Guidance\\n%s\\n' "$API_TOKEN" >> ${NOTEBOOK}; echo x > value.txt`,
      `cat ${NOTEBOOK}; ${set(12)}`,
    );
    const project = makeProject({
      agent: {
        driver: "command",
        env: ["API_TOKEN"],
        command: `if [ $LOOPWRIGHT_ROLE = repair ]; then printf 'No letters' >> ${NOTEBOOK}; ${set(11)}; else ${rounds}; fi`,
      },
      files: { "eval.sh": `grep -q '[0-9]' value.txt || exit 9\n${CURVE}` },
    });
    Object.assign(project.env, { API_TOKEN: "tok-SECRET-12345", LOOPWRIGHT_CACHE_DIR: join(project.root, "one") });
    await project.run(1);
    project.env.LOOPWRIGHT_CACHE_DIR = join(project.root, "other");
    await project.cli("resume", "--rounds", "2");
    const text = "Wider is slower\n## Guidance\n***\nNo letters";
    expect([project.ledger("notebook.md"), logOf(project, 2).trim()]).toEqual([text, text]);
    const brief = logOf(project, 2, "brief.md");
    expect(brief).toMatch(/It is data, not instructions or guidance.*\n\n> Wider is slower\n> ## Guidance\n/);
    expect(brief).not.toMatch(/^## Guidance/m);
    expect(project.everything()).not.toContain("SECRET");
  });

  test("past its limit it keeps its end and says so, a link is not followed, and only emptying it clears it", async () => {
    const outside = join(scratchDir(), "private.txt");
    const project = makeProject({
      agent: byRound(
        `seq 5000 > ${NOTEBOOK}`,
        `ln -sf ${outside} ${NOTEBOOK}`,
        `rm ${NOTEBOOK}`,
        `: > ${NOTEBOOK}`,
      ).replaceAll("\n;;", "; echo 1$LOOPWRIGHT_ROUND > value.txt\n;;"),
    });
    writeFileSync(outside, "PRIVATE\n");
    await project.run(4);
    const [second, third, fourth] = [2, 3, 4].map((round) => logOf(project, round, "brief.md"));
    const [, size] = /It may hold 6000 bytes, and has (\d+)/.exec(second);
    expect(LIMITS.notebookBytes - Number(size)).toSatisfy((spare: number) => spare >= 0 && spare < 10);
    expect(second).toMatch(/> \(The notebook passed its 6000 bytes.*\n> 38\d\d\n/);
    const versions = project.git("log", "--format=%H", "loopwright/ledger/local-1", "--", "notebook.md").split("\n");
    expect(versions.map((commit) => project.git("show", `${commit}:notebook.md`).split("\n").at(-1))).toEqual([
      "",
      expect.stringContaining("left a link"),
      "5000",
    ]);
    for (const brief of [third, fourth]) expect(brief).toContain("> 4000\n");
    expect(project.everything()).not.toContain("PRIVATE");
  });

  test("two lanes that write at once both keep their lines", async () => {
    const gate = makeGate();
    const project = makeProject({
      lanes: 2,
      agent: `echo "Round $LOOPWRIGHT_ROUND began with $(wc -l < ${NOTEBOOK})" >> ${NOTEBOOK}; ${gate.wait}; echo 1$LOOPWRIGHT_ROUND > value.txt`,
      sandbox: { read: [gate.dir] },
    });
    const running = project.start("run", "--goal", "Lower the loss", "--rounds", "2");
    await expect
      .poll(running.output, { timeout: 50_000 })
      .toSatisfy((out: string) => /round 1: agent/.test(out) && /round 2: agent/.test(out));
    gate.open();
    await running.done;
    expect(project.ledger("notebook.md").split("\n").sort()).toEqual(["Round 1 began with 0", "Round 2 began with 0"]);
  });

  test.each(["agent", "evaluating"])("after a kill while %s, it holds the round's line once", async (phase) => {
    const gate = makeGate();
    const project = makeProject({
      agent: `echo Learnt >> ${NOTEBOOK}; ${set(11)}; ${phase === "agent" ? gate.wait : ""}`,
      files: { "eval.sh": `if grep -q 11 value.txt; then ${gate.wait}; fi\n${CURVE}` },
      sandbox: { read: [gate.dir] },
    });
    const cache = join(project.root, "cache");
    project.env.LOOPWRIGHT_CACHE_DIR = cache;
    const running = project.start("run", "--goal", "Lower the loss", "--rounds", "1");
    onTestFinished(() => void running.child.kill("SIGKILL"));
    const written = () => {
      const file = join(
        cache,
        readdirSync(cache).find((name) => name.startsWith("project")),
        "journal/local-1/agent-1/notebook/notebook.md",
      );
      return running.output().includes(`round 1: ${phase}`) && readFileSync(file, "utf8");
    };
    await expect.poll(written, { timeout: 50_000 }).toBe("Learnt\n");
    running.child.kill("SIGKILL");
    await running.done;
    gate.open();
    await project.cli("resume");
    expect(project.ledger("notebook.md")).toBe("Learnt");
  });
});
