import { spawnSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect } from "vitest";
import { errorIn } from "../../src/engine/evaluation/pure/error-line.ts";
import { redirectsOf, strictShell } from "../../src/engine/evaluation/pure/shell.ts";
import { scratchDir } from "../support/project.ts";
import { hostile, listOf, oneOf, property, sentence, soup } from "./support.ts";

describe("an evaluation's command", () => {
  // Each stage reads all of its input, since pipefail counts a cut pipe as a failure.
  const stage = oneOf("cat", "sed 's/^/a | /'", "{ cat; echo b; }", "(cat; exit 3)", "sh -c 'cat; echo c; exit 4'");
  const pipe = listOf(stage, 1, 3).map((stages) => stages.join(" | "));
  const grouped = fc.tuple(oneOf("%", "( % )", "{ %; }", "for i in 1; do %; done"), pipe);
  const command = listOf(fc.tuple(oneOf("; ", " && ", " || ", "\n"), grouped), 1, 3).map(
    (parts) => `true${parts.map(([joint, [group, text]]) => joint + group.replace("%", text)).join("")}`,
  );

  property(
    "prints and fails in sh as it does in bash with pipefail",
    command,
    (text) => {
      const options = { env: { PATH: "/usr/bin:/bin", TMPDIR: scratchDir() }, input: "", encoding: "utf8" } as const;
      const strict = spawnSync("sh", ["-c", strictShell(text)], options);
      const bash = spawnSync("bash", ["--norc", "-o", "pipefail", "-c", text], options);
      expect([strict.status === 0, strict.stdout]).toEqual([bash.status === 0, bash.stdout]);
    },
    40,
  );

  const SHELL = [..."|&;<>(){}'\"`$\\\n #", "&>", "<<E\n", "\nE\n", "$(", "if ", "then ", "fi", "tee ", "cd ", "a"];

  property(
    "is left alone without a pipe, and names no file without a redirection, however malformed it is",
    soup(SHELL, 16),
    (text) => {
      const [strict, files] = [strictShell(text), redirectsOf(text)];
      if (!/\||&>/.test(text)) expect(strict).toBe(text);
      if (!/>|tee/.test(text)) expect(files).toEqual([]);
    },
    2000,
  );
});

describe("a failed command's output", () => {
  const chatter = listOf(
    fc.oneof(sentence, oneOf("error: 0.25", " 40%|████      | 4/10", "UserWarning: leaked", "")),
    0,
    6,
  );

  property(
    "gives Python's exception, whatever stands around it and whichever worker printed it",
    fc.tuple(chatter, chatter, oneOf("", "[rank1]: "), oneOf("ValueError", "torch.OutOfMemoryError", "Stop"), sentence),
    ([before, after, prefix, name, words]) => {
      const traceback = ["Traceback (most recent call last):", '  File "a.py", line 1', `${name}: ${words}`];
      const output = [...before, ...traceback.map((line) => prefix + line), ...after].join("\n");
      expect([errorIn(output), errorIn(before.join("\n"))]).toEqual([`${name}: ${words}`, null]);
    },
  );

  property("gives one short line at most", fc.tuple(hostile, fc.nat(50)), ([text, times]) => {
    const line = errorIn(`RuntimeError: ${text.repeat(times)}`);
    expect([/^[^\n\r]+$/.test(line ?? ""), Buffer.byteLength(line) <= 200]).toEqual([true, true]);
  });
});
