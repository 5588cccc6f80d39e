export const row = (...cells: string[]) => console.log(`| ${cells.join(" | ")} |`);

export function header(...cells: string[]) {
  console.log();
  row(...cells);
  row(...cells.map(() => "---"));
}
