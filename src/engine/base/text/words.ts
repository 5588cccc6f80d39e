const FILLER = new Set(
  "a an the of in on at to for and or is are be it its this that by as we i you our my use try set".split(" "),
);

/** A crude stemmer is enough, since both sides of every comparison go through it. */
const stem = (word: string): string =>
  word.length > 3 && /^[a-z]+$/.test(word) ? word.replace(/(?<=.{3})(ing|ed|(?<!s)s)$/, "").replace(/e$/, "") : word;

/** The words and numbers that carry a text's meaning, in order. `learningRate` and `learning_rate` are two words. */
export function termsOf(text: string): string[] {
  const spaced = text
    .normalize("NFKC")
    .replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2")
    .toLowerCase();
  // Scripts that have no spaces are matched by the character.
  const words = spaced.match(
    /(?<!\w)-?\d[\d.]*(?:e-?\d+)?(?<!\.)|[<>≤≥≠%]|!=|(?<!\*)[*/×÷^+](?=\s*\d)|[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}]|[\p{L}\p{M}][\p{L}\p{M}\d]*/gu,
  );
  return (words ?? []).filter((word) => !FILLER.has(word)).map(stem);
}

/** Two texts with the same gist say the same thing. Anything looser is left to a reviewed agent. */
export const gistOf = (text: string): string => termsOf(text).join(" ") || text;
