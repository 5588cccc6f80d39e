import { BlockList, isIP } from "node:net";

/** `link-local` holds the clouds' metadata services, which hand out the machine's own credentials. */
export type Scope = "public" | "private" | "machine" | "link-local";

function listOf(ranges: string[]): BlockList {
  const list = new BlockList();
  for (const [address = "", bits] of ranges.map((range) => range.split("/"))) {
    if (isIP(address) === 6) list.addSubnet(address, Number(bits ?? 128), "ipv6");
    else {
      list.addSubnet(address, Number(bits ?? 32), "ipv4");
      // A NAT64 router leads to the IPv4 address at the end of one of its own.
      list.addSubnet(`64:ff9b::${address}`, 96 + Number(bits ?? 32), "ipv6");
    }
  }
  return list;
}

export const isInRanges = (address: string, ranges: string[] | BlockList): boolean =>
  (Array.isArray(ranges) ? listOf(ranges) : ranges).check(address, isIP(address) === 6 ? "ipv6" : "ipv4");

const MACHINE = listOf(["127.0.0.0/8", "0.0.0.0/8", "::/96"]);
/** The single addresses are the metadata services of Azure, Alibaba, AWS and Google that lie outside the range. */
const LINK_LOCAL = listOf([
  "169.254.0.0/16",
  "fe80::/10",
  "168.63.129.16",
  "100.100.100.200",
  "fd00:ec2::/64",
  "fd20:ce::254",
]);
/** 198.18.0.0/15 is left out, since VPN clients resolve every public name into it. */
const PRIVATE = listOf([
  "10.0.0.0/8",
  "100.64.0.0/10",
  "172.16.0.0/12",
  "192.0.0.0/24",
  "192.168.0.0/16",
  "224.0.0.0/3",
  "64:ff9b:1::/48",
  "fc00::/7",
  "fec0::/10",
  "ff00::/8",
]);

/** `own` are the addresses of this machine's interfaces, which may be public ones. */
export function scopeOf(address: string, own: string[]): Scope {
  if (isInRanges(address, LINK_LOCAL)) return "link-local";
  if (isInRanges(address, MACHINE) || isInRanges(address, own)) return "machine";
  return isInRanges(address, PRIVATE) ? "private" : "public";
}
