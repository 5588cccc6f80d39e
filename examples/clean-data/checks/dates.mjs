import { checkColumn, report } from "./table.mjs";

report(
  checkColumn("date", {
    form: /^2024-0[34]-[0-3]\d$/,
    fix: "Write YYYY-MM-DD. In the input, a date that ends with its year starts with its day.",
    known: { 2: "2024-03-02", 5: "2024-03-04", 7: "2024-03-13", 12: "2024-04-01", 13: "2024-04-05" },
  }),
);
