export type Direction = "minimize" | "maximize";

const WORDS: [Direction, RegExp][] = [
  ["minimize", /^(min|minimi[sz]e|minimum|down|decrease|reduce|↓|(low(er|est)?|less|smaller)( is better)?)$/],
  ["maximize", /^(max|maximi[sz]e|maximum|up|increase|raise|↑|(high(er|est)?|more|larger|greater)( is better)?)$/],
];

/** A direction as people write it: "Minimise", "max", "lower is better". */
export function directionOf(written: string): Direction | undefined {
  const text = written
    .replace(/[\s_-]+/g, " ")
    .trim()
    .toLowerCase();
  return WORDS.find(([, words]) => words.test(text))?.[0];
}
