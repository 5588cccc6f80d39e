import { configDefaults, defineConfig } from "vitest/config";

/** Whole tasks and property tests, which would take `npm test` past two minutes. `npm run test:slow` runs them. */
const SLOW = [
  "tests/loop/scope.test.ts",
  "tests/loop/git.test.ts",
  "tests/loop/damaged-cache.test.ts",
  "tests/loop/commands.test.ts",
  "tests/loop/evidence.test.ts",
  "tests/loop/sweeps.test.ts",
  "tests/loop/side-by-side.test.ts",
  "tests/loop/ablate.test.ts",
  "tests/properties/*.test.ts",
];

export default defineConfig(({ mode }) => ({
  test: {
    include: mode === "slow" ? SLOW : ["tests/**/*.test.ts"],
    exclude: [...configDefaults.exclude, "tests/system/**", ...(mode === "slow" ? [] : SLOW)],
    maxWorkers: 2,
    globalSetup: ["tests/support/build.ts"],
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
}));
