import { basename } from "node:path";
import picomatch from "picomatch";
import { parseDocument } from "yaml";
import { z } from "zod";
import { listSome } from "../../engine/base/text/text.ts";
import { type Finding, ok, warning } from "../../engine/setup/doctor/pure/finding.ts";
import { fileText } from "./audit-workflows.ts";
import type { Repository } from "./client.ts";
import { otherWorkflows, requiresSignatures } from "./merge.ts";

/** For `doctor`: what a task's pull request will meet in the morning. */
export async function mergeFindings(repository: Repository): Promise<Finding[]> {
  const branch = await repository.defaultBranch();
  const findings: Finding[] = [];
  if (await requiresSignatures(repository, branch)) {
    findings.push(
      warning(
        "github",
        `${branch} takes only signed commits, and Loopwright's are not signed, so GitHub will not merge its pull request, even as a squash.`,
        "Have someone who may bypass the rule merge it, or sign a copy with the commands that the pull request gives.",
      ),
    );
  }
  const waiting: string[] = [];
  for (const path of await otherWorkflows(repository))
    if (runsOnPushToPull((await fileText(repository, path)) ?? "", branch)) waiting.push(basename(path));
  if (waiting.length > 0) {
    findings.push(
      warning(
        "github",
        `On a task's pull request these workflows will wait for approval, since a workflow pushes its commits: ${listSome(waiting)}.`,
        'Nothing is needed now. Before you merge, choose "Approve workflows to run" there.',
      ),
    );
  }
  return findings.length > 0
    ? findings
    : [ok("github", `No rule on signatures and no waiting CI will hold up a merge into ${branch}.`)];
}

const names = z.union([z.string().transform((one) => [one]), z.array(z.string().min(1))]);
const filterSchema = z.object({ types: names, branches: names, "branches-ignore": names }).partial();
const triggerSchema = z.object({
  on: z.union([
    names.refine((events) => events.includes("pull_request")).transform(() => null),
    z.object({ pull_request: filterSchema.nullable() }).transform(({ pull_request }) => pull_request),
  ]),
});

function runsOnPushToPull(workflow: string, base: string): boolean {
  const document = parseDocument(workflow);
  const { data } = triggerSchema.safeParse(document.errors.length === 0 && document.toJS());
  if (!data) return false;
  const { types = ["synchronize"], branches = ["**"], "branches-ignore": ignored = [] } = data.on ?? {};
  // The last pattern that matches decides.
  const covers = (patterns: string[]) =>
    patterns.findLast((pattern) => picomatch.isMatch(base, pattern.replace(/^!/, "")))?.startsWith("!") === false;
  return types.includes("synchronize") && covers(branches) && !covers(ignored);
}
