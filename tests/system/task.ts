import { expect, onTestFinished } from "vitest";
import { type RigOptions, startRig, withLoopwright } from "../rig/index.ts";
import { nextSecond } from "../rig/people.ts";
import { TOY_FILES, toyConfig } from "../support/project.ts";

export const COUNT_DOWN = "echo $((10 - LOOPWRIGHT_ROUND)) > value.txt; echo Step $LOOPWRIGHT_ROUND";

export const toyFiles = (toy = {}, more = {}) =>
  withLoopwright({
    ...TOY_FILES,
    ".github/loopwright.yml": toyConfig({ agent: COUNT_DOWN, budget: { rounds: 2 }, ...toy }),
    ...more,
  });

/** A rig with an open issue. When the test ends, every request must have matched GitHub's API description. */
export async function openTask(
  options: Partial<RigOptions>,
  { body = "Please.", author = "writer", serve = true } = {},
) {
  const rig = await startRig({ hosting: "workflow", files: toyFiles(), ...options });
  onTestFinished(async () => {
    await rig.stop();
    expect(rig.violations).toEqual([]);
  });
  if (options.hosting === "app" && serve) {
    await rig.serve();
    // Past the sweep that it starts with, so that only webhooks move it.
    await rig.idle();
  }
  const issue = await rig.as(author).openIssue({ title: "Improve the result", body });
  const ledger = (path: string) => rig.git("show", `loopwright/ledger/${issue}:${path}`);
  const ours = async () => (await rig.comments(issue)).filter(({ body }) => body.startsWith("<!-- loopwright"));

  async function label() {
    await rig.as("writer").label(issue, "research");
    await rig.idle();
  }

  return {
    rig,
    issue,
    ledger,
    label,
    branch: `loopwright/task-${issue}`,
    state: () => JSON.parse(ledger("state.json")),
    ours,
    said: async () => (await ours()).map(({ body }) => body),
    async relabel() {
      await rig.as("writer").unlabel(issue, "research");
      await rig.idle();
      await nextSecond();
      await label();
    },
  };
}
