import { makeProject, scratchDir } from "./project.ts";

/** Round N writes parts/N, so that every change can be undone on its own. */
export const part = (value: number | string) => `echo ${value} > parts/$LOOPWRIGHT_ROUND`;

/**
 * A project whose loss is 100 plus the numbers under parts/, with noise of about 0.03 that follows the seed. `night` is
 * awk that may change `loss`. It sees `run`, the number of this run, `seed`, and `has`, the words in the parts.
 */
export function partsProject({ night = "", before = "", evaluation = {}, files = {}, ...toy }) {
  const counter = scratchDir();
  const script = `echo >> ${counter}/runs
${before}
cat parts/* | awk -v seed=$LOOPWRIGHT_SEED -v run=$(wc -l < ${counter}/runs) '
BEGIN { srand(seed) }
{ sum += $1; has[$2] = 1 }
END { loss = 100 + sum + (rand() - 0.5) / 10; ${night}; print "loss:", loss }'
`;
  return makeProject({
    files: { "eval.sh": script, "parts/none": "0\n", ...files },
    evaluation: { noise: "auto", edit: ["parts"], ...evaluation },
    sandbox: { write: [counter] },
    ...toy,
  });
}

export const changedFiles = (project, { branch }) =>
  project.git("diff", "--name-only", "trunk", branch).split("\n").filter(Boolean);
