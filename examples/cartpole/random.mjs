import { createHash } from "node:crypto";

/** Uniform on [0, 1), by xorshift128. Each purpose has its own stream, so scoring never replays a training episode. */
export function seededRandom(seed, purpose) {
  const digest = createHash("sha256").update(`${purpose} ${seed}`).digest();
  let [a, b, c, d] = [0, 4, 8, 12].map((offset) => digest.readInt32LE(offset));
  return () => {
    const mixed = a ^ (a << 11);
    a = b;
    b = c;
    c = d;
    d ^= (d >>> 19) ^ mixed ^ (mixed >>> 8);
    return (d >>> 0) / 2 ** 32;
  };
}
