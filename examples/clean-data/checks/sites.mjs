import { checkColumn, report } from "./table.mjs";

report(
  checkColumn("site", {
    form: /^(North Ridge|Mill Pond, East|Harbour|Old Quarry)$/,
    fix: "Capitalise each word, with one space between words and none around them.",
    known: { 2: "North Ridge", 5: "Harbour", 6: "Old Quarry", 8: "Mill Pond, East" },
  }),
);
