import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["tests/system/**/*.test.ts", "tests/loop/**/*.test.ts"],
    env: { LOOPWRIGHT_TEST_SANDBOX: "bubblewrap" },
    // Each file starts servers and jobs of its own, and some of them train.
    maxWorkers: 2,
    globalSetup: ["tests/support/build.ts"],
    testTimeout: 600_000,
    hookTimeout: 120_000,
  },
});
