import { seedFor } from "../../src/engine/state/seeds.ts";

const FRESH = Array.from({ length: 10 }, (_, index) => [
  seedFor("local-1", "claim", index),
  seedFor("local-1 1", "ablation", index),
]).flat();

/** Arithmetic for the shell or awk: 1 if `variable` is one of the first local task's first fresh seeds, and else 0. */
export const isFresh = (variable: string) => `(${FRESH.map((seed) => `${variable}==${seed}`).join("||")})`;
