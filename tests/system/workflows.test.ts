// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are workflow expressions
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { ACTION_PATH, templateFiles } from "../rig/files.ts";
import { projectRoot } from "../rig/tools.ts";
import { type Sources, validators } from "../rig/validators.ts";

const ACTION = `${ACTION_PATH}/action.yml`;
const CONTROL = ".github/workflows/loopwright-control.yml";
const ROUND = ".github/workflows/loopwright-round.yml";

const shipped: Sources = {
  ...Object.fromEntries(Object.entries(templateFiles()).map(([path, content]) => [path, String(content)])),
  [ACTION]: readFileSync(join(projectRoot, "action.yml"), "utf8"),
};

type Name = keyof typeof validators;

describe("the shipped templates and action.yml", () => {
  it("are all under test", () => {
    expect(Object.keys(shipped)).toEqual(
      expect.arrayContaining([ACTION, CONTROL, ROUND, ".github/workflows/loopwright-sweep.yml"]),
    );
  });

  it.each(Object.keys(validators) as Name[])("pass %s", async (name) => {
    expect(await validators[name](shipped)).toEqual([]);
  });
});

it.each(Object.keys(validators) as Name[])("this project's own workflow passes %s", async (name) => {
  const path = ".github/workflows/ci.yml";
  expect(await validators[name]({ [path]: readFileSync(join(projectRoot, path), "utf8") })).toEqual([]);
});

describe("a broken copy", () => {
  const injection = "    steps:\n      - run: echo ${{ github.event.issue.title }}\n";

  it.each<[name: Name, complaint: string, path: string, good: string, bad: string]>([
    ["actionlint", 'input "leese" is not defined', ROUND, "  lease: ${{", "  leese: ${{"],
    ["actionlint", 'property "tusk" is not defined', ROUND, "task: ${{ inputs.task }}", "task: ${{ inputs.tusk }}"],
    ["zizmor", "template-injection", CONTROL, "    steps:\n", injection],
    ["zizmor", "artipacked", ROUND, "          persist-credentials: false\n", ""],
    ["workflowParser", "Unexpected value 'runs_on'", CONTROL, "runs-on:", "runs_on:"],
    ["workflowParser", "Required property is missing: shell", ACTION, "      shell: bash\n", ""],
    ["workflowParser", "Unrecognized named-value: 'secrets'", ACTION, "${{ inputs.task }}", "${{ secrets.TASK }}"],
    ["expressionsInRun", "github.event.issue.title", CONTROL, "    steps:\n", injection],
    ["expressionsInRun", "github.action_path", ACTION, "$GITHUB_ACTION_PATH", "${{ github.action_path }}"],
  ])("is refused by %s: %s", async (name, complaint, path, good, bad) => {
    const source = shipped[path] ?? "";
    expect(source).toContain(good);
    const complaints = await validators[name]({ ...shipped, [path]: source.replace(good, () => bad) });
    expect(complaints.join("\n")).toContain(complaint);
  });
});
