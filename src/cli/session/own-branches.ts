import { plural } from "../../engine/base/text/text.ts";
import { OWN_PREFIX } from "../../engine/ledger/checked-out.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import { branchRef, experimentBranch } from "../../engine/records/refs.ts";

/** What a person should know of the branches that their work trees were put on when the task's branch moved. */
export async function ownBranchNotes({ git }: LocalRepository, task: string): Promise<string[]> {
  const branch = experimentBranch(task);
  const format = "--format=%(refname:lstrip=2)%00%(upstream)%00%(upstream:track)%00%(worktreepath)";
  const rows = await git.lines(["for-each-ref", format, branchRef(`${OWN_PREFIX}*`)]);
  return rows.flatMap((row) => {
    const [own, upstream, track = "", workTree] = row.split("\0");
    if (upstream !== branchRef(branch)) return [];
    const ahead = Number(/ahead (\d+)/.exec(track)?.[1] ?? 0);
    const giving = `git pull --rebase && git push . HEAD:${branch}`;
    if (ahead > 0)
      return `Your branch ${own} has ${plural(ahead, "commit")} that the task lacks. To hand that over, run on it: ${giving}`;
    return workTree && track
      ? `${branch} has moved on, so ${workTree} is now on ${own}, with its files as they were. "git pull" there gets the newest.`
      : [];
  });
}
