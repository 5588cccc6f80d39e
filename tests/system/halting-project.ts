import { makeGate, makeProject } from "../support/project.ts";

/** Each round lowers the loss by one. Until the gate opens, round 2's run halts after step 4 of 10, and round 3's agent waits. */
export function haltingProject(lanes: number) {
  const gate = makeGate();
  const training = `read value < value.txt
for step in 1 2 3 4 5 6 7 8 9 10; do
  echo "step $step/10 loss: $((value + 10 - step))"
  if [ $value$step = 84 ]; then ${gate.wait}; else sleep 0.05; fi
done
`;
  const project = makeProject({
    agent: `if [ $LOOPWRIGHT_ROUND = 3 ]; then ${gate.wait}; fi; echo $((10 - LOOPWRIGHT_ROUND)) > value.txt; echo Try $(cat value.txt)`,
    files: { "eval.sh": training },
    lanes,
    sandbox: { read: [gate.dir] },
  });
  return { project, gate };
}
