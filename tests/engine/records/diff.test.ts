import { expect, test } from "vitest";
import { diffOf, isLessCode } from "../../../src/engine/records/change.ts";

const diff = (...entries: string[]) => diffOf(entries, (path) => path.replace("secret", "***"));

test("a diff counts every file, and lists the largest", () => {
  const small = Array.from({ length: 30 }, (_, index) => `0\t1\t${index}.py`);
  const { largest, ...totals } = diff(...small, "5\t2\ta\tsecret.py");
  expect(totals).toEqual({ files: 31, added: 5, removed: 32 });
  expect([largest.length, largest[0]]).toEqual([20, { path: "a\t***.py", added: 5, removed: 2 }]);
  expect([diff(...small), diff(...small, "-\t-\tweights.pt"), diff("1\t1\ta.py")].map(isLessCode)).toEqual([
    true,
    false,
    false,
  ]);
});
