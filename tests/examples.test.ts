import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { parse } from "yaml";
import { step } from "../examples/cartpole/cartpole.mjs";
import { tuneSchema } from "../src/engine/config/tune-space.ts";
import { readParameters } from "../src/engine/search/tune/parameter-file.ts";

/** A scratch copy, driven by the commands in the example's own configuration. */
function example(name: string) {
  const directory = mkdtempSync(join(tmpdir(), "loopwright-example-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  cpSync(join(import.meta.dirname, "../examples", name), directory, { recursive: true });
  mkdirSync(join(directory, "out"), { recursive: true });
  const read = (path: string) => readFileSync(join(directory, path), "utf8");
  const config = parse(read(".github/loopwright.yml"));
  return {
    config,
    ...config.evaluations.default,
    read,
    write: (path: string, text: string) => writeFileSync(join(directory, path), text),
    sh: (command: string, seed = 1) =>
      spawnSync("sh", ["-c", command], {
        cwd: directory,
        encoding: "utf8",
        env: { PATH: process.env.PATH, LOOPWRIGHT_SEED: String(seed) },
      }),
  };
}

describe("cartpole", () => {
  it("follows the equations of motion", () => {
    // From rest, 10 N accelerate the cart by 400/41 m/s² and the pole by -600/41 rad/s², for 0.02 s.
    expect(step([0, 0, 0, 0], true)).toEqual([0, expect.closeTo(8 / 41, 10), 0, expect.closeTo(-12 / 41, 10)]);
  });

  it("gives one return for a seed, and another for another", () => {
    const { run, score, sh } = example("cartpole");
    const [first, again, other] = [7, 7, 2 ** 31 - 1].map((seed) => sh(`${run} && ${score}`, seed).stdout);
    expect(first).toMatch(/^return: \d+(\.\d+)?$/m);
    expect(other).toMatch(/^return: \d+(\.\d+)?$/m);
    expect(again).toBe(first);
    expect(other).not.toBe(first);
  });

  it("declares parameters that its file holds", () => {
    const { config, read } = example("cartpole");
    const { file, parameters } = tuneSchema.parse(config.agent.tune);
    expect(readParameters(file, read(file), parameters)).toEqual({ ok: true, point: JSON.parse(read(file)) });
  });

  it.each([
    ["return: 500", "JSON"],
    ['{ "return": 500 }', "finite numbers"],
    ['{ "weights": [1, 1, 1, 1, 1, null] }', "finite numbers"],
    ['{ "weights": [1, 1, 1] }', "has 3 numbers"],
    ['{ "weights": [] }', "has 0 numbers"],
  ])("gives no score to the policy %s", (policy, reason) => {
    const { score, sh, write } = example("cartpole");
    write("out/policy.json", policy);
    expect(sh(score)).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining(reason) });
  });
});

describe("clean-data", () => {
  function failures(script?: string): Record<string, string> {
    const { preconditions, run, guards, sh, write } = example("clean-data");
    if (script) write("clean.mjs", script);
    const results = [...preconditions, run, ...guards].map((command) => ({ command, ...sh(command) }));
    return Object.fromEntries(results.filter(({ status }) => status !== 0).map((r) => [r.command, r.stderr]));
  }
  const solution = readFileSync(join(import.meta.dirname, "fixtures/clean-data-solution.mjs"), "utf8");

  it("fails four guards at the baseline, each with its reason", () => {
    expect(failures()).toEqual({
      "node checks/ids.mjs": expect.stringContaining("out/readings.csv:7: reading 2 is here again"),
      "node checks/sites.mjs": expect.stringContaining('site is "north ridge"'),
      "node checks/dates.mjs": expect.stringContaining('date is "02/03/2024"'),
      "node checks/temperatures.mjs": expect.stringContaining('celsius is "41 F"'),
    });
  });

  it("passes with the solution", () => {
    expect(failures(solution)).toEqual({});
  });

  it("fails only the guard concerned when a well-formed value is wrong", () => {
    expect(Object.keys(failures(solution.replace("/ 1.8", "/ 2")))).toEqual(["node checks/temperatures.mjs"]);
  });
});
