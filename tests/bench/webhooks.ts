// The real `loopwright serve` under 1,000 signed webhooks for 100 repositories. Exits 1 if one is lost.
//
// The payloads are GitHub's own. Each webhook first changes its issue, and the stand-in notes which change the app's
// latest read was shown. The issues have no ledger, so the poll finds nothing that could hide a loss. In the control,
// a change is made and its webhook withheld, so all of those tasks must be left stale.
import { startFleet } from "../rig/fleet.ts";

const REPOSITORIES = Array.from({ length: 100 }, (_, index) => `account-${index % 10}/repository-${index}`);
const KINDS = ["issues.labeled", "issue_comment.created", "issues.unlabeled", "issues.labeled"];
const SENDERS = 20;

const fleet = await startFleet(REPOSITORIES);
const latenciesMs: number[] = [];
let acknowledged = 0;

async function send(task: string, kind?: string): Promise<void> {
  const startMs = performance.now();
  const { outcome } = await fleet.send(task, kind);
  latenciesMs.push(performance.now() - startMs);
  if (outcome === 200) acknowledged++;
}

async function sendAll(webhooks: [task: string, kind?: string][]): Promise<void> {
  const queue = webhooks.values();
  const sender = async () => {
    for (const webhook of queue) await send(...webhook);
  };
  await Promise.all(Array.from({ length: SENDERS }, sender));
  await fleet.idle();
}

/** The worst moment for a change: the app's read has been answered with the old state, and is still on its way. */
async function changeDuringRead(number: number, change: (task: string) => Promise<void> | void): Promise<string[]> {
  const tasks = new Set(REPOSITORIES.map((name) => `${name}#${number}`));
  fleet.hooks.before = async (path) => {
    const task = path.replace("/repos/", "").replace("/issues/", "#");
    if (tasks.delete(task)) await change(task);
    return undefined;
  };
  await sendAll([...tasks].map((task) => [task]));
  return fleet.stale().filter((task) => task.endsWith(`#${number}`));
}

try {
  await fleet.serve();
  const startMs = performance.now();
  await sendAll(
    KINDS.flatMap((kind) =>
      REPOSITORIES.flatMap((name) => [1, 2].map((n): [string, string] => [`${name}#${n}`, kind])),
    ),
  );
  const lost = [...fleet.stale(), ...(await changeDuringRead(3, send))];
  const seconds = (performance.now() - startMs) / 1000;
  const sorted = latenciesMs.toSorted((a, b) => a - b);
  const at = (share: number) => sorted[Math.ceil(share * sorted.length) - 1]?.toFixed(0);
  const { work } = await fleet.health();
  console.log(`Acknowledged: ${acknowledged} of ${sorted.length}`);
  console.log(`Tasks not read after their last webhook: ${lost.length} of 300`);
  console.log(`Acknowledgement, ms: median ${at(0.5)}, 99th percentile ${at(0.99)}, most ${at(1)}`);
  console.log(`All work done after ${seconds.toFixed(1)} s, in ${work.done} pieces, ${work.failed} failed`);
  const passed = acknowledged === 1000 && lost.length === 0;

  const withheld = await changeDuringRead(4, fleet.change);
  console.log(`Control, with 100 last webhooks withheld: ${withheld.length} tasks found stale`);
  if (!passed || withheld.length !== 100) process.exitCode = 1;
} finally {
  await fleet.stop();
}
