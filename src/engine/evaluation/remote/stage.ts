import { randomUUID } from "node:crypto";
import { type Context, type Observer, SILENT } from "../../base/system/host.ts";
import type { Checkout } from "../../checkout/checkout.ts";
import type { Variables } from "../../sandbox/variables.ts";
import type { Order } from "../far/run-folder.ts";
import { demandOf } from "./demand.ts";
import type { FarSide } from "./far-side.ts";
import type { Link } from "./link.ts";
import { Sender } from "./send.ts";

/** The values of `env`. Making the checkout has refused any that is a copy of a token or a model key. */
export const secretsFor = ({ variables, settings }: Checkout): Variables =>
  Object.fromEntries(Object.entries(variables).filter(([name]) => settings.evaluation.env.includes(name)));

/** Sends the code, and has setup run there. No job exists yet. `failure` is null unless setup has failed. */
export async function stage(checkout: Checkout, far: FarSide, link: Link, work: Order["work"], context: Context) {
  const { project, settings } = checkout;
  const { signal } = context;
  const { commit, grant, seed } = work.spec;
  const footprint = work.kind === "run" ? work.spec.footprint : null;
  const commits: [string, ...string[]] = [commit, grant.base, ...(footprint?.commit ? [footprint.commit] : [])];
  let historyDir: string | null = null;
  if (far.isShared) {
    for (const one of commits) await project.snapshot(one);
    historyDir = (await project.history((await project.chainOf(commit)).at(-1) ?? commit)).source.dir;
  } else await new Sender(link, project, signal).send(commits);

  const own = work.kind === "run" ? context.observer : SILENT;
  let endSetup: (() => void) | undefined;
  const observer: Observer = {
    phase: (name) => {
      endSetup ??= context.begin?.("setup");
      own.phase(`${name} on ${link.name}`);
    },
    // The job gives the same notices, and knows more.
    notice: () => {},
    output: (title, text) => own.output(title, text),
  };
  const id = randomUUID();
  const order = { settings: far.settings, work, isAllocated: far.scheduler.allocates };
  const staging = { id, order, secrets: secretsFor(checkout), historyDir };
  const { dir, failure } = await link.call("stage", staging, { observer, signal }).finally(() => endSetup?.());
  const demand = demandOf(settings.evaluation, work);
  const run = { commit, seed, outputs: footprint?.outputs ?? [] };
  return { handle: { id, far: { host: link.host, dir, sinceMs: Date.now(), demand, run } }, failure };
}
