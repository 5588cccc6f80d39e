import fc from "fast-check";
import { describe, expect } from "vitest";
import { attempt, InputError } from "../../src/engine/base/errors.ts";
import { intentOfIssue, intentOfText, lowerBudget } from "../../src/engine/config/intent/intent.ts";
import { readMessage, VERBS } from "../../src/engine/task/steering/commands.ts";
import { ACTIVE, remark, step } from "../support/decide.ts";
import { baseline, started } from "../support/records.ts";
import {
  flat,
  gfmTree,
  hostile,
  lineEnd,
  listOf,
  MARKDOWN,
  oneOf,
  property,
  sentence,
  soup,
  whole,
} from "./support.ts";

describe("a comment", () => {
  const command = fc.record(
    { verb: oneOf(...VERBS), argument: fc.oneof(oneOf(""), sentence) },
    { noNullPrototype: true },
  );
  const lineOf = ({ verb, argument }) => `/loop ${verb} ${argument}`;

  property(
    "parts into its commands and its guidance, each in order",
    fc.tuple(listOf(fc.oneof(command, sentence), 1, 6), lineEnd),
    ([parts, end]) => {
      const { commands, text } = readMessage(parts.map((part) => (part.verb ? lineOf(part) : part)).join(end));
      expect(commands).toMatchObject(parts.filter((part) => part.verb).map((part) => ({ ...part, typo: false })));
      expect(text).toBe(parts.filter((part) => !part.verb).join("\n"));
    },
  );

  const quoting = oneOf(
    "> %",
    "> a\n%",
    "> [a]: b\n%",
    "- a\n%",
    "```\n%\n```",
    "    %",
    "`\n%\n`",
    "<!--\n%\n-->",
    "<details>\n\n%\n\n</details>",
    "[a\n%\n](b)",
  );
  property("runs no command that it only quotes", fc.tuple(sentence, quoting, command), ([before, form, quoted]) =>
    expect(readMessage(`${before}\n\n${form.replace("%", lineOf(quoted))}`).commands).toEqual([]),
  );

  property(
    "runs a command only if GitHub shows it as plain text of its own",
    fc.tuple(soup(MARKDOWN, 6), soup(MARKDOWN, 4)),
    ([before, after]) => {
      const body = `${before}\n/loop stop\n${after}`;
      fc.pre(readMessage(body).commands.length > 0);
      const own = gfmTree(body).children.filter(({ type }) => ["paragraph", "heading", "table"].includes(type));
      const shown = own.flatMap((block) => flat(block)).filter(({ type }) => type === "text");
      expect(shown.map(({ value }) => value).join("")).toContain("/loop stop");
    },
    400,
  );

  const edits = listOf(fc.tuple(whole(1, 2), listOf(fc.oneof(command.map(lineOf), hostile), 1, 3)), 1, 4);
  property(
    "however it is edited, runs each command once, and changes nothing when heard again",
    edits,
    (versions) => {
      let records = [started(), baseline()];
      for (const [id, lines] of versions) {
        const github = { remarks: [remark(id, lines.join("\n"))] };
        records = step(records, { github, run: ACTIVE }).all;
        const again = step(records, { github, run: ACTIVE }).all.slice(records.length);
        expect(again.filter(({ type }) => type === "guided" || type === "commanded")).toEqual([]);
      }
      const keys = records.flatMap(({ type, key }) => (type === "commanded" ? key : []));
      expect(keys).toEqual([...new Set(keys)]);
    },
    100,
  );
});

describe("an issue", () => {
  const fields = fc.record(
    {
      evaluation: oneOf("fast", "full-run"),
      metric: oneOf("val_loss", "eval/return"),
      direction: oneOf("minimize", "maximize"),
      rounds: whole(1, 5000),
      hours: whole(1, 99),
      usd: whole(1, 500),
    },
    { requiredKeys: ["rounds"] },
  );
  const FORMS = [
    ["", "%n: %v\n", ""],
    ["", "- **%n**: `%v`\n", ""],
    ["", "### %n\n\n%v\n\n", "### tokens\n\n_No response_"],
    ["```yaml\n", "%n: %v # a remark\n", "```"],
    ["| Name | Value |\n| - | - |\n", "| %n | %v |\n", ""],
  ];
  const written = (values, [open, each, close]) =>
    open +
    Object.entries(values)
      .map(([name, value]) => each.replace("%n", name).replace("%v", value))
      .join("") +
    close;

  property(
    "sets the same in every form, and again from its stored intent",
    fc.tuple(sentence, fields, oneOf(...FORMS), lineEnd),
    ([goal, values, form, end]) => {
      const { evaluation, metric, direction, ...budget } = values;
      const intent = intentOfIssue("Go", `${goal}\n\n${written(values, form)}`.replaceAll("\n", end));
      expect(intent).toEqual({
        title: "Go",
        text: expect.stringContaining(goal),
        evaluation,
        metric,
        direction,
        budget,
      });
      expect(intentOfText(intent.text)).toEqual(intent);
    },
  );

  property(
    "sets nothing in a quote or a hidden comment",
    fc.tuple(fields, oneOf(...FORMS)),
    ([values, form]) => {
      const text = written(values, form);
      for (const body of [text.replace(/^/gm, "> "), `<!--\n${text}\n-->`])
        expect(intentOfIssue("Go", body)).toEqual({ title: "Go", text: expect.any(String), budget: {} });
    },
    100,
  );

  const anything = soup([
    ...MARKDOWN,
    "\nrounds: ",
    "\nbudget: ",
    "\nhours = ",
    "Spend at most ",
    "$5",
    "1e9",
    "-1",
    "```yaml\n",
    "99",
    "2",
  ]);
  property(
    "never raises the budget or makes it unusable, and its stored intent sets the same",
    anything,
    (body) => {
      const intent = attempt(() => intentOfIssue("Go", body));
      if (intent instanceof InputError) return expect(intent.message).toMatch(/Write|Keep one/);
      const { rounds, hours, usd = 1 } = lowerBudget({ rounds: 50, hours: 12 }, intent);
      expect([Number.isInteger(rounds), rounds > 0 && rounds <= 50, hours > 0 && hours <= 12, usd > 0]).not.toContain(
        false,
      );
      expect(intentOfText(intent.text).budget).toEqual(intent.budget);
    },
    1000,
  );
});
