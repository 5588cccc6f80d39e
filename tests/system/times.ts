import { basename } from "node:path";
import { BaseSequencer, type Reporter, type TestModule, type TestSpecification } from "vitest/node";

/** The slow files, in the order in which they start. A slow file that started late would leave a core idle at the end. */
const SLOWEST_FIRST = [
  "agent-contract",
  "executor-contract",
  "executor-slurm",
  "executor-ssh",
  "doctor-live",
  "no-schedule",
  "github-faults",
  "idle",
  "real-projects",
  "trackers",
  "kill",
  "hostings",
  "goal-modes",
  "rig-lanes",
  "steering",
  "init-proof",
  "reading",
  "real-runner",
  "providers",
  "agent-quirks",
  "agent-patience",
  "gateway",
  "confinement",
  "false-wins",
  "bad-night",
  "bootstrap",
  "lanes",
  "memory-hostings",
  "claim",
  "memory",
  "init",
  "claude",
  "install",
  "requests",
  "memory-year",
  "simulation",
  "readme",
];

/** The other files follow in Vitest's own order: by their last time, or on a fresh machine by size. */
export class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ moduleId }: TestSpecification) => {
      const index = SLOWEST_FIRST.indexOf(basename(moduleId, ".test.ts"));
      return index < 0 ? SLOWEST_FIRST.length : index;
    };
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

/** Prints each file's time, its imports included. */
export const timesReporter: Reporter = {
  onTestRunEnd(modules: readonly TestModule[]) {
    const rows = modules.map((module) => {
      const { collectDuration, duration } = module.diagnostic();
      return { module, seconds: (collectDuration + duration) / 1000 };
    });
    const lines = rows
      .sort((a, b) => b.seconds - a.seconds)
      .map(({ module, seconds }) => {
        const tests = [...module.children.allTests()].filter((test) => test.result().state !== "skipped");
        return `${seconds.toFixed(1).padStart(8)} ${String(tests.length).padStart(6)}  ${module.relativeModuleId}`;
      });
    console.log([" Seconds  Tests  File", ...lines].join("\n"));
  },
};
