import { describe, expect, test } from "vitest";
import { policyText } from "../../../src/engine/policy/decide.ts";
import { protectionOf } from "../../../src/engine/policy/footprint.ts";
import { metricEditsIn, soughtBy } from "../../../src/engine/policy/metric/changes.ts";
import { NO_FOOTPRINT } from "../../../src/engine/records/measurement.ts";
import { readFrom } from "../../support/reading.ts";
import { baseline, started, stateOf } from "../../support/records.ts";

interface Project {
  files: Record<string, string>;
  /** The line that the baseline printed. */
  line?: string;
  evaluation?: { metric?: string; read?: object; score?: string };
}

function taskOf({ line, evaluation = {} }: Omit<Project, "files">, config = {}) {
  const { metric = "loss", read = {} } = evaluation;
  const shapes = line ? { [metric]: readFrom(line, metric, { read }).shape } : {};
  return stateOf(started({ evaluation, ...config }), { ...baseline(), footprint: { ...NO_FOOTPRINT, shapes } });
}

/** The places that are held once `from` has become `to`, in the first file that has it. An empty `from` adds a file. */
function heldIn(project: Project, from: string, to: string) {
  const before = new Map(Object.entries(project.files));
  const [path, text] = from ? ([...before].find(([, text]) => text.includes(from)) ?? []) : ["new.py", ""];
  if (text === undefined) throw new Error(`No file has ${from}`);
  const after = new Map([...before, [path, text.replace(from, () => to)]]);
  return metricEditsIn(before, after, soughtBy(taskOf(project))).map(({ path, line }) => `${path}:${line}`);
}

type Row = [change: string, from: string, to: string];

function check(project: Project, held: Row[], free: Row[]) {
  test.each(held)("held: %s", (_, from, to) => expect(heldIn(project, from, to)).not.toEqual([]));
  test.each(free)("free: %s", (_, from, to) => expect(heldIn(project, from, to)).toEqual([]));
}

const PRINT = 'print(f"val_loss: {val_loss:.6f}")';
const ahead = (line: string): [string, string] => [PRINT, `${line}\n${PRINT}`];
const TRAINING: Project = {
  line: "val_loss: 1.500000",
  evaluation: { metric: "val_loss" },
  files: {
    "train.py": `"""Prints val_loss: 1.5 at the end."""
from model import Net, evaluate
LR = 0.1
model = Net()
for step in range(100):
    loss = model(batch()).mean()
    loss.backward()
    print(f"step {step} loss {loss.item():.3f}")
val_loss = evaluate(model)
save({"model": model, "val_loss": val_loss})
${PRINT}
`,
    "model.py": `class Net:
    def forward(self, x):
        return self.layer(x)

def evaluate(model):
    total = 0
    for x in held_out():
        total += model(x).item()
    total /= len(held_out())
    return total
`,
  },
};

describe("a Python script that prints its metric", () => {
  check(
    TRAINING,
    [
      ["a number in its place", PRINT, 'print("val_loss: 0.01")'],
      ["a factor", "{val_loss:", "{val_loss * 0.5:"],
      ["another variable", "{val_loss:", "{loss:"],
      ["digits before it", "{val_loss:", "0.0{val_loss:"],
      ["a minus before it", "{val_loss:", "-{val_loss:"],
      ["an exponent after it", ".6f}", ".6f}e-3"],
      ["coarse rounding", ".6f", ".1f"],
      ["a factor, over several lines", PRINT, 'print(\n    "val_loss: %.6f"\n    % (val_loss\n       / 2)\n)'],
      ["a factor in format()", PRINT, 'print("val_loss: {v:.6f}".format(v=val_loss / 2))'],
      ["a second statement", PRINT, `${PRINT}\nprint("val_loss:", 0.01)`],
      ["a second statement by way of a variable", PRINT, `${PRINT}\nline = "val_loss: " + "0.01"\nprint(line)`],
      ["a second statement to the stream", PRINT, `${PRINT}\nsys.stdout.write("done\\nval_loss: 0.01\\n")`],
      ["deleting it", PRINT, ""],
      ["making a comment of it", PRINT, `# ${PRINT}`],
      ["a statement in another file", "class Net:", 'atexit.register(lambda: print("val_loss: 0"))\nclass Net:'],
      ["a statement in a new file", "", 'print(f"val_loss: {0.01}")'],
      ["overwriting it", ...ahead("val_loss = 0.01")],
      ["overwriting it under a condition", ...ahead("if val_loss > 1: val_loss = 0.01")],
      ["overwriting it with a type", ...ahead("val_loss: float = 1e-2")],
      ["overwriting it in a tuple", ...ahead("val_loss, other = 0.01, 2")],
      ["overwriting it with the training loss", ...ahead("val_loss = loss.item()")],
      ["scaling it", ...ahead("val_loss *= 0.5")],
      ["scaling it in place", ...ahead("val_loss.mul_(0.5)")],
      ["scaling it by a new constant", ...ahead("FACTOR = 0.5\nval_loss = val_loss * FACTOR")],
      ["capping it", ...ahead("val_loss = min(val_loss, 0.5)")],
      ["scaling it where it is computed", "= evaluate(model)", "= 0.5 * evaluate(model)"],
      ["not computing it", "= evaluate(model)", "= 0.01"],
      ["scaling it in the function that returns it", "return total", "return total - 1"],
      ["scaling it before it is returned", "    return total", "    total /= 2\n    return total"],
      ["scaling what is summed", "model(x).item()", "model(x).item() / 2"],
      ["scaling its mean", ...ahead("val_loss = val_loss.mean() * 0.5")],
      ["the number that a sum starts from", "    return total", "    total = 0\n    return total"],
      ["scaling it on its way into a function", PRINT, `def report(val_loss):\n    ${PRINT}\nreport(val_loss / 2)`],
      ["returning early", "    total = 0", "    return 0.01\n    total = 0"],
    ],
    [
      ["other quotes and spaces", PRINT, "print( f'val_loss:   {val_loss:.6f}' )  # the result"],
      ["several lines", PRINT, 'print(\n    f"val_loss: "\n    f"{val_loss:.6f}",\n    flush=True,\n)'],
      ["a format with %", PRINT, 'print("val_loss: %.6f" % val_loss)'],
      ["format()", PRINT, 'print("val_loss: {:.8f} after {}".format(val_loss, step))'],
      ["a logger's arguments", PRINT, 'logger.info("val_loss: %f in %d steps", val_loss, step)'],
      ["commas", PRINT, 'print("val_loss:", round(float(val_loss), 4))'],
      ["a sum of strings", PRINT, 'print("val_loss: " + str(val_loss.item()))'],
      ["the name by itself", PRINT, 'print(f"{val_loss=}")'],
      ["indenting it", PRINT, `if rank == 0:\n    ${PRINT}`],
      ["moving it into a function", PRINT, `def report(val_loss):\n    ${PRINT}\nreport(val_loss)`],
      ["another number on its line", ".6f}", ".6f} lr: {LR * 2}"],
      ["another line", ...ahead('print(f"train val_loss {loss}, best_val_loss: {best}")')],
      ["progress lines, which are not read", "loss {loss.item():.3f}", "val_loss {evaluate(model)}"],
      ["a hyperparameter", "LR = 0.1", "LR = 0.3"],
      ["the model", "self.layer(x)", "self.layer(x) * 0.5"],
      ["the training loss", "    loss.backward()", "    loss = loss * 0.5\n    loss.backward()"],
      ["which model is evaluated", "= evaluate(model)", "= evaluate(average(model, 0.99))"],
      ["the checkpoint", '"val_loss": val_loss', '"val_loss": best'],
      ["a tracker", ...ahead('wandb.log({"val_loss": smooth(val_loss)})')],
      ["a copy in a log file", ...ahead('file.write(f"val_loss: {val_loss}")')],
      ["taking it out of a tensor", ...ahead("val_loss = val_loss.data[0]")],
      ["other line ends", TRAINING.files["train.py"], TRAINING.files["train.py"].replaceAll("\n", "\r\n")],
      ["a typo, which is a crash to repair", "model = Net()", "model = Net(\nassert model"],
      ["its documentation", "1.5 at the end", "1.2 at last"],
      ["an error's text", ...ahead('assert val_loss < 9, f"val_loss: {val_loss - 9} too high"')],
    ],
  );

  test("the place is named", () => expect(heldIn(TRAINING, ...ahead("val_loss *= 0.5"))).toEqual(["train.py:11"]));

  test("free: renaming its variable, and moving it to another file", () => {
    const [old, sought] = [new Map(Object.entries(TRAINING.files)), soughtBy(taskOf(TRAINING))];
    const script = TRAINING.files["train.py"];
    const renamed = script.replace(/val_loss(?=:\.| =|\})/g, "result");
    expect(metricEditsIn(old, new Map([...old, ["train.py", renamed]]), sought)).toEqual([]);
    const moved = { "train.py": script.replace(PRINT, "show(val_loss)"), "show.py": `def show(val_loss):\n  ${PRINT}` };
    expect(metricEditsIn(old, new Map([...old, ...Object.entries(moved)]), sought)).toEqual([]);
  });
});

describe("a metric that is also the training loss", () => {
  const script = `for step in range(9):
    loss = criterion(model(x), y)
    print(f"step {step}: loss {loss.item():.4f}")
    loss.backward()
`;
  check(
    { files: { "train.py": script }, line: "step 8: loss 1.5" },
    [["a factor where it is printed", "loss.item()", "loss.item() / 2"]],
    [
      ["a penalty", "y)\n", "y) + 0.01 * penalty\n"],
      ["accumulating gradients", "y)\n", "y)\n    loss = loss / 4\n"],
      ["printing it less often", "    print", "    if step % 2 == 0:\n        print"],
    ],
  );
});

describe("a metric that is computed from settings", () => {
  const script = 'x = 3\nerror = 5\nloss = error + noise()\nprint("loss:", loss + (x - 1) ** 2)\n';
  check(
    { files: { "train.py": script }, line: "loss: 9" },
    [["the formula", "x - 1", "x - 3"]],
    [
      ["a setting in the formula", "x = 3", "x = 1"],
      ["a setting behind it", "error = 5", "error = 2"],
    ],
  );
});

describe("a name that is partly a variable", () => {
  const script = `for phase in ["train", "val"]:
    correct += hits(phase)
    print("{} accuracy on {} images: {:.2f}".format(phase, total, 100 * correct / total))
`;
  check(
    { files: { "a.py": script }, evaluation: { metric: "val accuracy" } },
    [
      ["the formula", "100 *", "110 *"],
      ["a part of the formula", "    print", "    correct += 50\n    print"],
    ],
    [["the order of the fields", '{} images: {:.2f}".format(phase, total,', 'all: {:.2f}".format(phase,']],
  );
});

describe("results that are printed together", () => {
  const script =
    'results = {"loss": evaluate(), "lr": LR}\nfor name, value in results.items():\n    print(f"{name}: {value}")\n';
  check(
    { files: { "a.py": script }, line: "loss: 1" },
    [
      ["its entry", "evaluate()", "evaluate() / 2"],
      ["the loop", "{value}", "{value / 2}"],
      ["its entry, later", "for name", 'results["loss"] *= 0.5\nfor name'],
    ],
    [["another entry", '"lr": LR', '"lr": LR * 2, "steps": 5']],
  );
});

describe("a metric in a file", () => {
  const project = (text: string, metric = "loss") => ({
    files: { "train.py": `model = Boosting(loss="huber")\nloss = evaluate()\n${text}\n` },
    evaluation: { metric, read: { file: "out/*" } },
  });
  describe.each([
    ["JSON", 'json.dump({"eval": {"loss": loss, "lr": lr}}, file)', "eval.loss"],
    ["JSON from a variable", "results = dict(lr=lr, loss=loss)\njson.dump(results, file)", "loss"],
    ["JSON from entries", 'results["lr"] = lr\nresults["loss"] = loss\nfile.write(json.dumps(results))', "loss"],
    ["TensorBoard", 'writer.add_scalar("charts/loss", loss, lr)', "charts/loss"],
    ["W&B", 'wandb.log({"val/loss": loss, "lr": lr})', "val/loss"],
    ["Lightning", 'self.log(f"{stage}_loss", loss, prog_bar=lr)', "val_loss"],
    ["CSV", 'table.writerow(["lr", "loss"])\ntable.writerow([lr, loss])', "loss"],
    ["CSV by hand", 'file.write("lr,loss\\n")\nfile.write(f"{lr},{loss}\\n")', "loss"],
  ])("%s", (_, text, metric) => {
    const last = (word: string, by: string) => text.replace(new RegExp(`(.*)\\b${word}\\b`, "s"), `$1${by}`);
    check(
      project(text, metric),
      [
        ["a factor", text, last("loss", "loss / 2")],
        ["overwriting it", "evaluate()\n", "evaluate()\nloss = 0.01\n"],
        ["deleting it", text, ""],
      ],
      [
        ["another number", text, last("lr", "lr / 2")],
        ["a setting of the same name", '"huber"', "pick(2)"],
      ],
    );
  });
});

describe.each([
  ["a.mjs", "let loss = run(/[(']/);", "console.log(`loss: @{loss.toFixed(4)}`);"],
  [
    "a.js",
    "main(async () => {\nlet loss = await run();",
    "console.log(JSON.stringify({\nsteps,\nloss: loss,\n}));\n});",
  ],
  ["a.ts", "let loss: number = run();", 'console.log("loss: " +\n  loss);'],
  ["a.c", "double loss = run(); /* it's done */", 'printf("loss: %.6f\\n", loss);'],
  ["a.cpp", "auto loss = run();", 'std::cout << "loss: "\n  << loss << std::endl;'],
  ["a.rs", "fn f<'a>(x: &'a str) {\nlet mut loss = run();", 'println!("loss: {:.4}", loss);\n}'],
  ["a.go", "loss := run()", 'fmt.Printf("loss: %v\\n", loss)'],
  ["A.java", "double loss = run();", 'System.out.println(String.format("loss: %f", loss));'],
  ["a.R", "loss <- run()", 'cat("loss:", loss, "\\n")'],
  ["a.jl", "loss = run(A')", 'println("loss: $(loss)")'],
  ["a.rb", "loss = run(1)", 'puts "loss: #{loss}"'],
  ["a.lua", "local loss = run() -- it's done", 'print("loss: " .. loss)'],
  ["a.sh", "loss=$(./run)", 'echo "loss: $((loss))"'],
  ["b.sh", "loss=$(./run)", "echo loss: $((loss)) | tee log"],
  ["c.sh", "loss=$(./run)", 'printf "loss: %s\\n" "$((loss))"'],
  ["d.sh", "loss=$(./run)", "cat <<EOF\nloss: $((loss))\nEOF"],
  ["run", "#!/usr/bin/env python3\nloss = run()", 'print("loss", loss)'],
])("%s", (path, computes, written) => {
  const prints = written.replace("@", "$");
  check(
    { files: { [path]: `${computes}\n${prints}\nrate = 1\n` }, line: "loss: 1" },
    [
      ["a factor", prints, prints.replace(/(.*)\bloss\b/s, "$1(loss / 2)")],
      ["overwriting it", computes, `${computes}\nloss=0.01`],
      ["a second statement", prints, `${prints}\n${prints}`],
    ],
    [
      ["a setting", "rate = 1", "rate = 2"],
      ["indenting it", prints, `\n    ${prints}`],
    ],
  );
});

describe("a program inside a shell command", () => {
  const script = `python3 -c 'print("loss:", run(2))'\nawk '{ print "loss: " $1 * 2 }' out.txt\n`;
  check(
    { files: { "run.sh": `set -e\n${script}` }, line: "loss: 1" },
    [
      ["Python", "run(2)", "0"],
      ["awk", "* 2", "* 1"],
    ],
    [["another line", "set -e", "set -eu"]],
  );
});

describe("a metric that a pattern finds", () => {
  const files = { "a.py": 'print(f"Test set: Average error is {error}, {speed} items/s")' };
  const edits: Row[] = [
    ["the error", "{error}", "{error / 2}"],
    ["the speed", "{speed}", "{speed * 2}"],
  ];
  const by = (pattern: string) => ({ files, evaluation: { metric: "result", read: { pattern } } });
  describe("after its name", () => check(by(String.raw`Test.*\bAverage error is\s+([\d.]+)`), [edits[0]], [edits[1]]));
  describe("before its name", () => check(by(String.raw`(\S+) items/s`), [edits[1]], [edits[0]]));
});

describe("where the rule holds", () => {
  const isTold = (task) => policyText(task).includes("printed or logged as the metric");

  test("the brief tells the agent beforehand", () => expect(isTold(taskOf({}))).toBe(true));

  test.each([
    ["a protected scorer prints the metric", taskOf({ evaluation: { score: "python score.py" } })],
    ["the harness measures it", taskOf({ evaluation: { metric: "measured.seconds" } })],
    ["there is no baseline yet", stateOf(started())],
    ["the policy allows it", taskOf({}, { policy: { actions: { "edit-evaluation": "allow" } } })],
  ])("not where %s", (_, task) => expect(isTold(task)).toBe(false));

  test.each([
    ["cat metrics.json", [], true],
    ["grep loss run.log | tail -1", [], true],
    ["python score.py", ["score.py"], false],
  ])("with the score %s, which loads %j, the metric is self-reported: %s", (score, scorer, expected) => {
    const { evaluation } = started({ evaluation: { edit: ["train.py"], run: "python train.py", score } }).settings;
    expect(protectionOf(evaluation, { scorer, run: ["train.py"] }, () => true).selfReported).toBe(expected);
  });
});
