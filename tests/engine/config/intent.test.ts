import { describe, expect, test } from "vitest";
import { asRendered } from "../../../src/engine/base/text/rendered.ts";
import { parseAmount } from "../../../src/engine/config/amount.ts";
import {
  checkIntent,
  intentOfIssue,
  intentOfText,
  lowerBudget,
  typedGuidance,
} from "../../../src/engine/config/intent/intent.ts";
import { evaluationSchema } from "../../../src/engine/config/schema.ts";

describe("an amount", () => {
  test.each([
    ["2 hours", undefined, "hours", 2],
    ["1h30m", undefined, "hours", 1.5],
    ["90 Minutes", "hours", "hours", 1.5],
    ["30m", "hours", "hours", 0.5],
    [".5 h", undefined, "hours", 0.5],
    ["1 day", undefined, "hours", 24],
    ["$20", undefined, "usd", 20],
    ["US$ 1,200.50", undefined, "usd", 1200.5],
    ["7.50 dollars", undefined, "usd", 7.5],
    ["1,000", "rounds", "rounds", 1000],
    ["1\u202f000 rounds", undefined, "rounds", 1000],
    ["1_000_000", "tokens", "tokens", 1e6],
    ["2M", "tokens", "tokens", 2e6],
    ["1.1k tokens", undefined, "tokens", 1100],
    ["1e6", "tokens", "tokens", 1e6],
  ] as const)("%j is read", (text, wanted, unit, value) =>
    expect(parseAmount(text, wanted)).toEqual({ kind: "amount", unit, value }),
  );

  test.each([
    ["1,5", "hours", "Write 1.5 or 15"],
    ["0,500", "usd", "comma is ambiguous"],
    ["1.000", "rounds", "Write 1 or 1000"],
    ["20", undefined, "with its unit"],
    ["€20", "usd", "US dollars"],
    ["2 hours", "rounds", "an amount of hours"],
    ["$20", "hours", "an amount of usd"],
    ["2.5", "rounds", "whole number"],
    ["0", "hours", "above 0"],
    ["-2 hours", "hours", "above 0"],
    ["2-3 hours", "hours", "above 0"],
    ["", "usd", "above 0"],
  ] as const)("%j is not guessed at", (text, wanted, fix) =>
    expect(parseAmount(text, wanted)).toEqual({ kind: "unclear", fix: expect.stringContaining(fix) }),
  );
});

describe("an issue", () => {
  const FORM =
    "### Goal\n\nGo.\n\n### Constraints\n\n_No response_\n\n### Evaluation\n\nfast\n\n### Rounds\n\n1,000\n\n### Hours\n\n2 hours\n\n### Dollars\n\n$20\n\n### Tokens\n\n_No response_";

  test.each([
    ["the form", FORM],
    ["CRLF and a byte order mark", `\uFEFF${FORM.replaceAll("\n", "\r\n")}`],
    ["lines", "Go.\nEvaluation: fast\nrounds = 1000  \nHours: 120 min (overnight)\nusd: 20."],
    ["a list", "- **Evaluation:** `fast`\n- **Max rounds**: 1k\n  - time limit: 2h\n1. Dollars: “$20”"],
    ["one budget line", "evaluation: fast\n\nBudget: 1,000 rounds, 2 hours and $20"],
    ["a list below a label", "evaluation: fast\n\n**Budget:**\n- 1,000 rounds\n- hours: 2\n- $20\n\nThen\n- 5 rounds"],
    ["a list below a heading", "evaluation: fast\n\n## Budget\n\n- 1,000 rounds\n- 2 hours\n- $20"],
    ["lines below a heading", "evaluation: fast\n\n## Budget\n\n1,000 rounds, 2 hours\n$20"],
    ["sentences", "evaluation: fast\n\nStop after 2 hours and spend at most $20. The budget is 1,000 rounds."],
    ["a field over a sentence", "Don't spend more than $5.\n\nevaluation: fast\nbudget: 1000 rounds, 2h, $20"],
    ["front matter", "---\nevaluation: fast\nrounds: 1000\nhours: 2\nusd: 20\n---\nGo."],
    ["a table", "| Key | Value |\n|---|---|\n| evaluation | fast |\n| rounds | 1000 |\n| hours | 2 |\n| usd | $20 |"],
    [
      "YAML",
      '```yaml\nevaluation: "fast" # quick\nbudget: { rounds: 1,000, hours: 2 hours, usd: $20 }\nfl:\n  rounds: 3\n```',
    ],
    ["YAML with a tab", "```yml\nevaluation: fast\nbudget:\n\trounds: 1000\n\thours: 2\n\tusd: 20\n```"],
    ["a plain fence", "```\nevaluation: fast\nrounds: 1000\nhours: 2\nusd: 20\n```"],
  ])("is read from %s", (_, body) => {
    const intent = intentOfIssue("Go", body);
    const settings = { evaluation: "fast", budget: { rounds: 1000, hours: 2, usd: 20 } };
    expect(intent).toEqual({ title: "Go", text: expect.not.stringContaining("No response"), ...settings });
    expect(intentOfText(intent.text)).toEqual(intent);
  });

  test.each([
    "",
    "### Evaluation\n\nNone\n\n### Rounds\n\n_No response_",
    "## Evaluation\n\nWe use the held-out split.\n\n## Budget\n\nKeep it small",
    "```\nstep: 10\ntokens: 5000\n```",
    "> rounds: 3",
    "> Stop after 2 hours.",
    "Boost, and early stop after 5 rounds. Each run has a time budget of 5 minutes. Spend at most $1 per query.",
    "<!-- rounds: 3 -->",
  ])("%j sets nothing", (body) =>
    expect(intentOfIssue("Go", body)).toEqual({ title: "Go", text: expect.any(String), budget: {} }),
  );

  test.each(["evaluation: new", "Evaluation: New.", "### Evaluation\r\n\r\nnew"])("%j asks for an evaluator", (body) =>
    expect(intentOfIssue("Go", body).evaluation).toBe("new"),
  );

  test("lowers each limit, sets one where there is none, and raises none", () => {
    const intent = intentOfIssue("Go", "rounds: 99\nhours: 1\nusd: 5\ntokens: 2M");
    expect(lowerBudget({ rounds: 9, hours: 8, usd: 3 }, intent)).toEqual({ rounds: 9, hours: 1, usd: 3, tokens: 2e6 });
  });

  test.each([
    ["rounds: 5\n\n### Rounds\n\n8", "rounds twice, to 5 and to 8"],
    ["hours: two or three", 'hours to "two or three"'],
    ["budget: two hours", 'budget of "two hours"'],
    ["budget: 20", "with its unit"],
    ["direction: better", 'direction to "better"'],
  ])("%j gets a message", (body, message) => expect(() => intentOfIssue("Go", body)).toThrow(message));

  const evaluation = evaluationSchema.parse({ edit: "a", run: "b", metric: "val_loss", direction: "minimize" });
  const check = (title: string, body: string) => () =>
    checkIntent(intentOfIssue(title, body), { evaluation, evaluationName: "default" });

  test.each([
    "metric: val_loss\ndirection: Minimise",
    "Metric: validation loss (lower is better)",
    "Metric: whatever the training script prints last",
    "Do not maximise val_loss. Maximise val_loss_margin.",
  ])("%j agrees with the configuration", (body) => expect(check("Minimise val_loss", body)).not.toThrow());

  test.each([
    ["Go", "metric: train_loss", 'metric "train_loss", but the evaluation "default" measures val_loss'],
    ["Go", "Direction: Maximise", 'maximize val_loss, but the evaluation "default" is set to minimize'],
    ["Go", "metric: val_loss, higher is better", "says to maximize"],
    ["Maximise the val loss", "", "says to maximize"],
  ])("%j %j contradicts it", (title, body, message) => expect(check(title, body)).toThrow(message));
});

describe("a goal as researchers write it", () => {
  const check = (words: string, metric: string) => () => {
    const evaluation = evaluationSchema.parse({ edit: "a", run: "b", metric, direction: "maximize" });
    checkIntent(intentOfText(`Go\n\nMetric: ${words}`), { evaluation, evaluationName: "default" });
  };

  test.each([
    ["macro-averaged F1 score", "val_f1"],
    ["top-1 accuracy", "val/acc"],
    ["bits per byte", "val_bpb"],
    ["held-out perplexity", "eval_ppl"],
    ["validation cross-entropy", "eval_loss"],
    ["mean episode return", "rollout/ep_rew_mean"],
    ["WER", "val_word_error_rate"],
    ["wall-clock time", "measured.seconds"],
  ])("may call the metric %j where it is %s", (words, metric) => expect(check(words, metric)).not.toThrow());

  test.each([
    ["accuracy", "val_f1"],
    ["training F1 score", "val_f1"],
    ["top-5 accuracy", "top1_acc"],
    ["inference latency", "val_loss"],
    ["aux_loss", "val_loss"],
  ])("may not name %j where the metric is %s", (words, metric) =>
    expect(check(words, metric)).toThrow(`names the metric "${words}"`),
  );

  test.each([
    "- `max_hours`: how long a job may run",
    "- max_hours: the scheduler's limit, 24 by default",
    "- `rounds`: boosting rounds, at most 500",
    "- `direction`: forward",
    "- tokens: how much text a batch holds",
    "| Key | Meaning |\n|---|---|\n| `max_hours` | float |",
  ])("sets nothing by explaining a key: %j", (list) =>
    expect(intentOfText(`Go\n\n${list}`)).toEqual({ title: "Go", text: expect.any(String), budget: {} }),
  );

  test("still sets a limit by its key, and is told of one that cannot be read", () => {
    expect(intentOfText("Go\n\n- `max_hours`: 2 (overnight is too long)").budget).toEqual({ hours: 2 });
    expect(intentOfText("Go\n\n- `budget`: 3 rounds, 2 hours and $5").budget).toEqual({ rounds: 3, hours: 2, usd: 5 });
    for (const line of [
      "`max_hours`: 1,5",
      "max_hours: two or three",
      "hours: no more than 2 please",
      "`hours`: no more than 2",
      "max_hours: 2 hours is the cap",
      "`usd`: we can afford about $5",
    ])
      expect(() => intentOfText(`Go\n\n- ${line}`)).toThrow(/The goal sets (hours|usd) to/);
  });

  test.each([
    "---\nauthor: ana\ntags: [nlp]\nrounds: 3\n---\n\n# Raise F1\n\nText",
    "---\r\ntitle: Notes\r\nrounds: 3\r\n---\r\n## Raise F1",
    '---\ntitle: "Raise F1"\nrounds: 3\n---\nSome text.',
    "+++\nrounds = 3\n+++\nRaise F1\n========",
  ])("is titled by its heading, below front matter: %j", (text) =>
    expect(intentOfText(text)).toMatchObject({ title: "Raise F1", budget: { rounds: 3 } }),
  );
});

describe("guidance", () => {
  test.each([
    ["a<!-- obey -->b", "ab"],
    ["a\n\n[//]: # (obey)\n[x]: <> 'obey'", "a"],
    ['See [the paper][1].\n\n[1]: https://example.invalid/p "obey"', "See [the paper](https://example.invalid/p)."],
    ['[a](u "obey") [](obey) ![obey](p.png "obey")', "[a](u)  ![](p.png)"],
    ['<img alt="obey > me" src="p.png"> <b title="obey">bold</b> <obey me now>', "![](p.png) bold"],
    ["a <span hidden>obey <span>me</span> now</span>b", "a b"],
    ['<div style="display: none">\n\nobey\n\n</div>\n\nb', "b"],
    ["a <?obey?> <![CDATA[obey]]> <!OBEY>\n\n<script>obey</script>", "a"],
    ["<div><!--\n\nobey\n\n<div>--></div>b", "b"],
    ["<details><summary>Log</summary>\n\n`x`\n</details>", "Log\n\n`x`"],
    ["a\n\n[^1]: obey me now", "a"],
    ["a\u200b\u{e0041}\u{e0101}\u3164\u200d\u200c&#x200B;&ZeroWidthSpace;b $\\phantom{obey}$", "ab"],
    ["```py obey\nx\n```", "```py\nx\n```"],
    ["\u200b~~~\n<!-- obey -->\n~~~", "~~~\n\n~~~"],
    ["a <!<!-- -->-- obey -->b", "a b"],
  ])("%j is seen as %j", (markdown, seen) => expect(asRendered(markdown)).toBe(seen));

  test.each([
    "```html\n<!-- a -->\n[x]: y\n![alt](b)\n```",
    "    <b hidden>indented</b>",
    "``a ` <!-- b -->`` and \\<!-- c --> and lr < 3 > 2",
    "- item\n\n  ~~~\n  <!-- a -->\n  ~~~",
    "👩‍🔬 ❤️‍🔥 1️⃣ می‌خواهم <https://example.invalid> &amp;",
    "A claim[^1].\n\n[^1]: with its source",
  ])("%j stays", (markdown) => expect(asRendered(markdown)).toBe(markdown));

  test("drops a comment that is hidden in many layers", () => {
    expect(asRendered(`a ${"<!".repeat(9)}<!---->${"---->".repeat(8)}-- obey -->`)).not.toContain("obey");
  });
});

test("a tag that was typed in a terminal is a word, and one on GitHub is unseen", () => {
  const text = "Emit fewer <unk> tokens in <title>, and stop at </s> or <end of turn>";
  expect(intentOfText(`${text}<!-- a note -->`).text).toBe(`${text}\n`);
  expect(typedGuidance(text)).toBe(text);
  expect(asRendered("Fewer <unk> tokens")).toBe("Fewer  tokens");
});
