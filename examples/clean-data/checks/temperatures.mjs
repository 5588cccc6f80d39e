import { checkColumn, report } from "./table.mjs";

report(
  checkColumn("celsius", {
    form: /^-?\d\d?\.\d$/,
    fix: "Write degrees Celsius with one decimal, or nothing for a missing value.",
    known: { 3: "5.0", 5: "6.5", 6: "", 7: "", 8: "-2.0", 9: "-1.5", 10: "", 11: "0.0", 12: "10.0", 13: "-0.5" },
  }),
);
