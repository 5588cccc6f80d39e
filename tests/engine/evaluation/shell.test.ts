import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { redirectsOf, strictShell } from "../../../src/engine/evaluation/pure/shell.ts";
import { scratchDir } from "../../support/project.ts";

describe.each(["sh", "bash"])("in %s", (shell) => {
  test.each([
    ["(echo a; exit 3) 2>&1 | tail -5", 3, "a\n"],
    ["sh -c 'echo a; exit 3' | tee log | cat", 3, "a\n"],
    ["echo a | sh -c 'cat; exit 4' | cat", 4, "a\n"],
    ["echo a | false", 1, ""],
    ["false | cat && echo on", 1, ""],
    ["false | cat || echo saved", 0, "saved\n"],
    ["for i in 1 2; do false | cat; done", 1, ""],
    ["{ false | cat; } | cat", 1, ""],
    ["sh -c 'seq 50; exit 3' | head -1", 3, "1\n"],
    ["sh -c 'echo a >&2; exit 3' |& cat", 3, "a\n"],
    ["sh <<'END' | cat\necho 'a | b'; exit 3\nEND", 3, "a | b\n"],
    ["false | # why\n cat", 1, ""],
    ["sh -c 'echo a; exit 3' &> log; cat log", 0, "a\n"],
    ["set -e; { false; echo on; } | cat", 1, ""],
    ["export TMPDIR=./missing; false | cat", 1, ""],
    ["false | seq 1000000000 | head -1", 1, "1\n"],
    ["sh -c 'exit 3'; echo code $? | cat", 0, "code 3\n"],
    ["yes | head -1 && echo on", 0, "y\non\n"],
    ["seq 1000000 | head -1", 0, "1\n"],
    ["sh -c 'trap \"\" PIPE; while echo a; do :; done; exit 1' | head -1", 0, "a\n"],
    ["echo a | grep b | wc -l", 0, "0\n"],
    ["sh -c 'echo a; exit 3' | grep -q a", 0, ""],
    ["! sh -c 'echo a; exit 3' | grep a", 1, "a\n"],
    ["if false | cat; then echo on; fi", 0, "on\n"],
    ["echo \"$(false | cat)\" 'a | b'", 0, " a | b\n"],
    ["case a in a | b) echo on;; esac", 0, "on\n"],
  ])("%j exits with %d", (command, status, stdout) => {
    const [cwd, tmp] = [scratchDir(), scratchDir()];
    const env = { PATH: "/usr/bin:/bin", TMPDIR: tmp };
    expect(spawnSync(shell, ["-c", strictShell(command)], { cwd, env, encoding: "utf8" })).toMatchObject({
      status,
      stdout,
    });
    expect(readdirSync(tmp)).toEqual([]);
  });
});

test("time stays the first command of its pipe", () =>
  expect(strictShell("time python train.py | tee log")).toContain("( time python train.py )"));

test.each([
  ["python train.py > run.log 2>&1", ["run.log"]],
  ["python train.py &>./run.log", ["run.log"]],
  ["python train.py 2>> 'my (1).log' >/dev/null", ["my \\(1\\).log"]],
  ["python train.py | tee -a out.txt >/dev/null", ["out.txt"]],
  [
    '(cd sub && python x.py > "logs/$LOOPWRIGHT_SEED.log"); echo > $HOME/a > $TMPDIR/b',
    ["sub/logs/*.log", "~/a", "/tmp/b"],
  ],
  ["python -c 'print(2 > 1)' < in.txt", []],
])("%j redirects to %j", (command, globs) => expect(redirectsOf(command)).toEqual(globs));
