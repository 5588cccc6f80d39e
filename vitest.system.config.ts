import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { SlowestFirst, timesReporter } from "./tests/system/times.ts";

/** Their outcome depends on the sandbox. `npm run test:slow` runs them without one. */
const BOTH_WAYS = ["tests/loop/scope.test.ts", "tests/loop/commands.test.ts", "tests/loop/evidence.test.ts"];

export default defineConfig({
  test: {
    include: ["tests/system/**/*.test.ts", ...BOTH_WAYS],
    env: { LOOPWRIGHT_TEST_SANDBOX: "bubblewrap" },
    // Many tests wait out a real time limit, so one file more than there are cores keeps the cores busy.
    maxWorkers: Math.min(availableParallelism() + 1, 6),
    sequence: { sequencer: SlowestFirst },
    reporters: [timesReporter, "default"],
    globalSetup: ["tests/support/build.ts"],
    testTimeout: 600_000,
    hookTimeout: 120_000,
  },
});
