import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["tests/system/**/*.test.ts"],
    // Each file starts servers and jobs of its own, and some of them train.
    fileParallelism: false,
    testTimeout: 600_000,
    hookTimeout: 120_000,
  },
});
