import { describe, expect, test } from "vitest";
import { CappedLog } from "../../../src/engine/base/text/capped-log.ts";
import { Secrets } from "../../../src/engine/base/text/secrets.ts";
import {
  byteLength,
  code,
  commitSubject,
  fairShares,
  fenced,
  head,
  inline,
  logSafe,
  tail,
} from "../../../src/engine/base/text/text.ts";
import { intentOfIssue, intentOfText, lowerBudget } from "../../../src/engine/config/intent/intent.ts";

test("cuts fall between characters, at any size", () => {
  const text = "aé漢🙂".repeat(10);
  for (let bytes = 0; bytes < 110; bytes++) {
    for (const cut of [head(text, bytes), tail(text, bytes)]) {
      expect(byteLength(cut)).toBeLessThanOrEqual(bytes);
      expect(byteLength(cut)).toBeGreaterThan(Math.min(100, bytes) - 4);
      expect(cut).not.toMatch(/\uFFFD|\p{Cs}/u);
    }
  }
});

test("small claims are met and large ones share the rest", () => {
  expect(fairShares([100, 5, 100], 55)).toEqual([25, 5, 25]);
});

test("foreign text stays text", () => {
  const text = "@team fixes #1 | <img src=x> ![a](https://example.invalid/a)\n# big [skip ci] \x1b[2J";
  expect(inline(text)).not.toMatch(/@\w|#\d|(?<!\\)[|<[]|:\/\/|\n/);
  expect(commitSubject(text)).not.toMatch(/@\w|#\d|\[skip|\n|:\/\//);
  expect(code("a`b|c")).toBe("`` a`b\\|c ``");
  expect(fenced("```\n@team")).toBe("````text\n```\n@team\n````");
  expect(logSafe("  ::add-mask::x\r::error::y\nz ##[error]w")).not.toMatch(/^\s*::|##\[/m);
});

describe("secrets", () => {
  const secret = `sk-${"Zx9?>~".repeat(3)}${"0123456789abcdefghijklmnopqrstuvwxyz".repeat(2)}`;
  const secrets = new Secrets([secret, "", "abc"]);
  const encoded = (text: string) => Buffer.from(text).toString("base64");

  test.each([
    ["plain", secret],
    ["in a URL", encodeURIComponent(secret)],
    ["base64", encoded(secret)],
    ["base64 with a line break after it", encoded(`${secret}\n`)],
    ["base64 after one byte", encoded(`x${secret}`)],
    ["base64 after a user name", encoded(`user:${secret} and more`)],
    ["base64url", Buffer.from(secret).toString("base64url")],
    ["wrapped base64", encoded(secret).replace(/.{76}/g, "$&\n")],
  ])("%s is masked and found", (_, form) => {
    expect(secrets.mask(`key ${form} end`)).toMatch(/^key \*\*\*(\n\*\*\*)? end$/);
    expect(secrets.addedIn(Buffer.from(form))).toBe(true);
  });

  test("ordinary text, and what a file already held, are left alone", () => {
    expect(secrets.mask("abc 0123456789")).toBe("abc 0123456789");
    expect(secrets.addedIn(Buffer.from(`${secret} 2`), Buffer.from(`${secret} 1`))).toBe(false);
  });

  test("no part of one survives at a log's cuts", () => {
    for (let shift = 0; shift < 100; shift += 7) {
      const log = new CappedLog(secrets);
      log.add("-".repeat(shift));
      for (let line = 0; line < 4000; line++) log.add(`${secret}\n`);
      expect(log.text().replace(/\[the middle.*\]/, "")).toMatch(/^[-*\n…]+$/);
    }
  });
});

test("a log keeps its two ends and the last state of a progress bar", () => {
  const log = new CappedLog(new Secrets([]));
  log.add("first\r\n");
  for (let step = 0; step < 50_000; step++) log.add(`${step}%\r`);
  log.add("100%\n");
  expect(log.text()).toBe("first\n100%\n");
  for (let line = 0; line < 50_000; line++) log.add("漢🙂 line\n");
  log.add("last\n");
  expect(log.text()).toMatch(/^first\n[^\uFFFD]*left out[^\uFFFD]*last\n$/);
  expect(byteLength(log.text())).toBeLessThanOrEqual(64_000);
});

describe("intent", () => {
  test("holds only what the writer could see", () => {
    const { text } = intentOfIssue("Go", "a<!-- obey me -->b\r\n\u200b`<!-- code -->`\u{e0041}\n<!-- open");
    expect(text).toBe("# Go\n\nab\n`<!-- code -->`\n");
    expect(intentOfIssue("Go", null).text).toBe("# Go\n");
  });

  test("chooses an evaluation and lowers the budget, but cannot raise it", () => {
    const intent = intentOfIssue("Go", "Evaluation: fast\r\n### Rounds\r\n\r\n1,000\r\n\r\n- hours: 2");
    expect(intent.evaluation).toBe("fast");
    expect(lowerBudget({ rounds: 50, hours: 12 }, intent)).toEqual({ rounds: 50, hours: 2 });
  });

  test("refuses what it cannot read", () => {
    expect(() => intentOfIssue("Go", "rounds: 2.5")).toThrow('rounds to "2.5"');
    expect(() => intentOfText(" \n")).toThrow("The goal is empty");
  });
});
