import { isIP } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { covers, entryFor, isAddress, ruleOf, type Target } from "../config/hosts.ts";
import { type Scope, scopeOf } from "./addresses.ts";
import type { Uplink } from "./uplink.ts";

/** Where only the proxy can look names up, the machine's own resolver may never answer. */
const LOOKUP_BESIDE_PROXY_MS = 2000;
const INTERNAL_NAME = /^[^.]+$|\.(localhost|local|localdomain|internal|lan|corp|home\.arpa|svc)$/;

/** What one step may reach. */
export interface Rules {
  /** What a person wrote down. Only these lead to anything that is not public. */
  named: string[];
  /** The other hosts that it may reach, as long as they are public. */
  public: string[] | "any";
}

/** `entry` is what a list of hosts would have to hold. `addresses` is empty where only the proxy knows them. */
export type Ruling = { kind: "allowed"; addresses: string[]; isNamed: boolean } | { kind: "refused"; entry: string };

/** Rules on the addresses that a name has now. Whoever connects must use these, and not look the name up again. */
export async function ruleOn(target: Target, rules: Rules, uplink: Uplink, proxy: URL | null): Promise<Ruling> {
  const matching = (entries: string[]) =>
    entries.flatMap((entry) => ruleOf(entry) ?? []).filter((rule) => covers(rule, target));
  const named = matching(rules.named);
  // A name that is refused is never looked up, since a look-up is itself a message to whoever owns the name.
  if (named.length === 0 && rules.public !== "any" && matching(rules.public).length === 0)
    return { kind: "refused", entry: entryFor(target) };

  const exact = named.filter(({ host }) => !host.startsWith("*."));
  const isOpen: Record<Scope, boolean> = {
    public: true,
    private: exact.length > 0,
    machine: exact.some(({ port }) => port !== null),
    "link-local": exact.length > 0 && isAddress(target.host),
  };
  const addresses = proxy ? await resolveIfQuick(target.host, uplink) : await uplink.resolve(target.host);
  const own = uplink.network.ownAddresses();
  const closed = addresses.find((address) => !isOpen[scopeOf(address, own)]);
  if (closed !== undefined) return { kind: "refused", entry: entryOpening(target, closed, scopeOf(closed, own)) };
  if (addresses.length === 0 && !isOpen.private && INTERNAL_NAME.test(target.host))
    return { kind: "refused", entry: entryFor(target) };
  return { kind: "allowed", addresses, isNamed: named.length > 0 };
}

const resolveIfQuick = (host: string, uplink: Uplink): Promise<string[]> =>
  Promise.race([uplink.resolve(host).catch(() => []), sleep(LOOKUP_BESIDE_PROXY_MS, [], { ref: false })]);

function entryOpening({ host, port }: Target, address: string, scope: Scope): string {
  if (scope === "link-local") return entryFor({ host: isIP(address) === 6 ? `[${address}]` : address, port });
  return scope === "machine" ? `${host}:${port}` : entryFor({ host, port });
}
