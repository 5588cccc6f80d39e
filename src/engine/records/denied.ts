import { z } from "zod";
import { sentences } from "../base/text/blocks.ts";
import { listSome } from "../base/text/text.ts";
import { lineAllowing } from "../config/hosts.ts";

/** What the sandbox kept from a step. */
export const deniedSchema = z.object({
  /** The key of the configuration whose `hosts` would allow them. */
  key: z.enum(["agent", "reviewer", "sandbox"]),
  hosts: z.array(z.string()),
  /** They exist on the machine, and the step failed for want of them. */
  paths: z.array(z.string()),
  /** It failed as a program does that ignores the proxy. */
  wentAround: z.boolean(),
});
export type Denied = z.infer<typeof deniedSchema>;

const MOST = 10;

export const isDenial = ({ hosts, paths, wentAround }: Denied): boolean =>
  wentAround || hosts.length + paths.length > 0;

/** At most one for each key, with the latest that was denied under it. */
export function merged(all: (Denied | undefined)[]): Denied[] {
  return deniedSchema.shape.key.options
    .map((key) => {
      const those = all.flatMap((denied) => (denied?.key === key ? denied : []));
      const latest = (list: "hosts" | "paths") => [...new Set(those.flatMap((denied) => denied[list]))].slice(-MOST);
      return { key, hosts: latest("hosts"), paths: latest("paths"), wentAround: those.some((it) => it.wentAround) };
    })
    .filter(isDenial);
}

/** What was denied, with the line that would allow it. */
export function describeDenied({ key, hosts, paths, wentAround }: Denied): string {
  const who = key === "sandbox" ? "The project's code" : `The ${key}`;
  const read = paths.map((path) => (/^[\w./-]+$/.test(path) ? path : JSON.stringify(path))).join(", ");
  return sentences(
    hosts.length > 0 &&
      `${who} was refused ${listSome(hosts, MOST)}. To allow that, merge this into the configuration: ${lineAllowing(key, hosts)}.`,
    paths.length > 0 &&
      `The sandbox does not show ${listSome(paths, MOST)}. To show that under sandbox.read, merge this into the configuration: sandbox: { read: [${read}] }.`,
    wentAround &&
      `${who} tried the network without the proxy that HTTPS_PROXY names. Have it use the proxy, name the host with a port from 1024 in ${key}.hosts, or open everything: sandbox: { network: true }.`,
  );
}
