import { expect, test } from "vitest";
import { makeProject } from "../support/project.ts";

const train = (rate: number, width: number) => `RATE=${rate}\nWIDTH=${width}\necho "loss: $((20 - RATE - WIDTH))"\n`;

test("after a merge, a second task is told to try only what the code does not have", async () => {
  const agent = `case $LOOPWRIGHT_ROUND in
1) sed -i 's/^RATE=.*/RATE=3/' train.sh; echo 'Raise the rate';;
2) sed -i 's/^WIDTH=.*/WIDTH=4/' train.sh; echo 'Widen the model';;
esac`;
  const made = makeProject({
    files: { "train.sh": train(1, 1) },
    agent,
    evaluation: { edit: ["train.sh"], run: "sh train.sh" },
    memory: { "dream-agent": false },
  });
  await made.run(2);
  await made.cli("dream");
  const triedIn = (text: string) => text.match(/(?<=Try: ).*/g)?.sort() ?? [];
  const recalled = async () => triedIn((await made.cli("memory", "recall", "Lower the loss")).out);
  expect(await recalled()).toEqual(["Raise the rate", "Widen the model"]);

  // A squash leaves no ancestry.
  made.commit({ "train.sh": train(3, 4) });
  expect(await recalled()).toEqual([]);
  made.commit({ "train.sh": train(3, 1) });
  await made.run(1);
  expect(triedIn(made.ledger("run-sets/run-001/brief.md", "local-2").split("## Memory")[1]).join()).toMatch(
    /^(?!.*Raise the rate).*Widen the model/,
  );
});
