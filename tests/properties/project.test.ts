import fc from "fast-check";
import { expect } from "vitest";
import { actionsInCommand } from "../../src/engine/policy/classify.ts";
import { importsOf, scriptsRunBy } from "../../src/engine/policy/footprint.ts";
import { cudaNeedIn } from "../../src/engine/setup/doctor/pure/cuda-need.ts";
import { commandWords } from "../../src/engine/setup/doctor/pure/needs.ts";
import { printedIn, validationResult } from "../../src/engine/setup/pure/find/entry.ts";
import { readProgram } from "../../src/engine/setup/pure/find/program.ts";
import { seedPatch } from "../../src/engine/setup/pure/find/seed.ts";
import { hiddenBy, literalPattern } from "../../src/engine/setup/pure/installed/gitignore.ts";
import { marked, ourPart, withOurPart } from "../../src/engine/setup/pure/installed/marked-block.ts";
import { hostile, lineEnd, listOf, oneOf, property, sentence, soup, whole } from "./support.ts";

// What init, doctor and the policy read from a project's own commands and source.

const NAMES = ["train", "model", "data"];
const fill = (form: string, text: unknown) => form.replaceAll("%", String(text));

property(
  "a command's programs and scripts are found, and none from its arguments",
  fc.tuple(
    listOf(fc.tuple(oneOf("", "A=1 ", "env A=1 ", "time "), oneOf("python", "node"), oneOf(...NAMES)), 1, 4),
    oneOf(" && ", "; ", " | ", "\n"),
  ),
  ([parts, gap]) => {
    const command = parts
      .map(([before, program, name]) => `${before}${program} ./${name}.py --say "a b" other.py`)
      .join(gap);
    expect(commandWords(command)).toEqual(parts.map(([, program]) => program));
    expect(scriptsRunBy(command, (path) => /^\w+\.py$/.test(path))).toEqual(parts.map(([, , name]) => `${name}.py`));
  },
);

property(
  "a script's imports are found, and none from a comment",
  fc.tuple(
    fc.subarray(NAMES),
    oneOf(
      "import %",
      "import os, % as a",
      "from % import a",
      "    from . import %",
      "from .% import (a)",
      "from % import *",
      "from . import (\n    a,  # b, data\n    %,\n)",
    ),
    lineEnd,
  ),
  ([names, form, end]) => {
    const source = [...NAMES.map((name) => `# import ${name}`), ...names.map((name) => fill(form, name))].join(end);
    const found = importsOf("pkg/main.py", source, (path) => NAMES.some((name) => path === `pkg/${name}.py`));
    expect([...new Set(found)]).toEqual(names.map((name) => `pkg/${name}.py`));
  },
);

property(
  "CUDA is needed only by a line that is sure to run",
  fc.tuple(
    listOf(oneOf("# a.cuda()", '"""\na.cuda()\n"""', "def f():\n    a.cuda()", "if b:\n\ta.cuda()", "a = 1", ""), 0, 5),
    lineEnd,
  ),
  ([blocks, end]) => {
    const need = (lines: string[]) => cudaNeedIn("python a.py", new Map([["a.py", lines.join(end)]]));
    const lines = blocks.flatMap((block) => block.split("\n"));
    expect([need(lines), need([...lines, "a.cuda()"])]).toEqual([
      null,
      `a.py:${lines.length + 1} uses CUDA with no fallback`,
    ]);
  },
);

property(
  "an install is seen as a string and as a list of arguments",
  fc.tuple(
    oneOf("pip install a", "uv pip install a", "conda install a", "poetry add a"),
    oneOf(" ", "  ", '", "', "','"),
    sentence,
  ),
  ([command, gap, before]) => {
    expect(actionsInCommand(`${before} = run(["${command.replaceAll(" ", gap)}"])`)).toEqual(["install-packages"]);
    expect(actionsInCommand(before)).toEqual([]);
  },
);

property(
  "our block goes into any file, and leaves it as it was when it comes out",
  fc.tuple(oneOf(".gitignore", "AGENTS.md"), listOf(fc.oneof(sentence, oneOf("")), 1, 4), lineEnd, sentence, sentence),
  ([path, lines, end, first, second]) => {
    const file = lines.join(end);
    const updated = withOurPart(path, withOurPart(path, file, marked(path, first)), marked(path, second));
    expect([ourPart(path, updated), withOurPart(path, updated, null)]).toEqual([marked(path, second), file || null]);
  },
);

property(
  "a path's own line in .gitignore hides it, and not its neighbour",
  listOf(
    soup([..."a*?[](){}!+@#^$|. ", "é"], 4).map((name) => `n${name}`),
    1,
    3,
  ),
  (names) => {
    const [path, hides] = [names.join("/"), hiddenBy(literalPattern(names.join("/")))];
    expect([path, `${path}/file`, `${path}x`, `x/${path}`].map(hides)).toEqual([true, true, false, false]);
  },
  400,
);

property(
  "a patched script takes the harness's seed, and by hand its old one",
  fc.tuple(whole(0, 1e6), oneOf("const seed = %;\nused(seed);", "rng.seed(%); // seed(1)", "set_seed( % )"), lineEnd),
  ([seed, form, end]) => {
    const { text } = seedPatch("a.js", `const say = "seed(2)";\n${fill(form, seed)}\nused(say);`.replaceAll("\n", end));
    const run = (env) => {
      const seen = [];
      const used = (value) => seen.push(value);
      new Function("process", "used", "rng", "set_seed", text)({ env }, used, { seed: used }, used);
      return seen;
    };
    expect([run({}), run({ LOOPWRIGHT_SEED: "7" })]).toEqual([
      [seed, "seed(2)"],
      [7, "seed(2)"],
    ]);
  },
);

property(
  "every printed name is found, and only a validation result is taken for the metric",
  fc.tuple(
    fc.shuffledSubarray(["val_loss", "train_loss", "test_acc", "step"], { minLength: 1 }),
    oneOf('print(f"%: {a}")', 'print("%:", a)', 'print(json.dumps({"%": a}))'),
  ),
  ([names, form]) => {
    const found = printedIn(['# print(f"old_loss: {a}")', ...names.map((name) => fill(form, name))].join("\n"));
    expect(found.toSorted()).toEqual(names.toSorted());
    expect(validationResult(found)).toBe(names.find((name) => name === "val_loss"));
  },
);

property(
  "program.md gives its metric and its files, whatever follows",
  fc.tuple(oneOf("lowest", "highest"), fc.subarray(NAMES, { minLength: 1 }), oneOf("- ", "* ", "1. "), hostile),
  ([extreme, names, marker, rest]) => {
    const items = names.map((name) => `${marker}Modify \`${name}.py\` freely`).join("\n");
    expect(
      readProgram(`**The goal: the ${extreme} val_bpb.**\n\n**What you CAN do:**\n${items}\n\n# More\n${rest}`),
    ).toMatchObject({
      metric: "val_bpb",
      direction: extreme === "lowest" ? "minimize" : "maximize",
      edit: names.map((name) => `${name}.py`),
    });
  },
);

property("a script is found in the folder that its command changes to", oneOf(...NAMES), (name) => {
  const tracked = (path: string) => [`${name}/main.py`, "main.py", "score.py"].includes(path);
  expect(scriptsRunBy(`(cd "${name}" && python main.py) && python score.py`, tracked)).toEqual([
    `${name}/main.py`,
    "score.py",
  ]);
});
