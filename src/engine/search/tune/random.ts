/** Uniform on [0, 1). */
export type Random = () => number;

function scramble(word: number): number {
  const a = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const b = Math.imul(a ^ (a >>> 13), 0xc2b2ae35);
  return (b ^ (b >>> 16)) >>> 0;
}

/** A counter passed through MurmurHash3's finaliser, so neighbouring seeds and streams give unrelated numbers. */
export function seededRandom(seed: number, stream = 0): Random {
  let counter = scramble(scramble(seed + 0x9e3779b9) + stream);
  return () => {
    counter = (counter + 0x9e3779b9) >>> 0;
    return scramble(counter) / 2 ** 32;
  };
}

export function standardNormal(random: Random): number {
  return Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
}
