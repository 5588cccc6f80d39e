import { z } from "zod";
import { LIMITS } from "../base/limits.ts";
import { names } from "./fields.ts";

/** A place to connect to. `host` is as a URL spells it: in lower case, and an IPv6 address in brackets. */
export interface Target {
  host: string;
  port: number;
}

/** An entry of a list of hosts. Without a port it means the web's two, and `*.` means any name below the rest. */
export interface HostRule {
  host: string;
  port: number | null;
}

const WEB_PORTS = [80, 443];
const LONGEST_NAME = 253;
const ENTRY = /^(\*\.)?(\[[\da-f:.]+\]|[^\s:/@*?#\\[\]%]+)(?::(\d{1,5}))?$/i;

/** Null unless `text` is a host with or without a port. Every way to spell one address gives the same rule. */
export function ruleOf(text: string): HostRule | null {
  const [, wildcard = "", name, port] = ENTRY.exec(text) ?? [];
  if (name === undefined || name.length > LONGEST_NAME || !URL.canParse(`http://${name}`)) return null;
  const host = new URL(`http://${name}`).hostname.replace(/\.$/, "");
  const isName = /^[\w-]+(\.[\w-]+)*$/.test(host);
  if (wildcard ? !isName || isAddress(host) : !isName && !isAddress(host)) return null;
  if (port !== undefined && (Number(port) < 1 || Number(port) > 65_535)) return null;
  return { host: wildcard + host, port: port === undefined ? null : Number(port) };
}

export function targetOf({ hostname, port, protocol }: URL): Target {
  return { host: hostname.replace(/\.$/, ""), port: Number(port) || (protocol === "https:" ? 443 : 80) };
}

export const isAddress = (host: string): boolean => /^(\[.*\]|\d+(\.\d+){3})$/.test(host);
export const isLoopback = (host: string): boolean => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(host);

export function covers({ host, port }: HostRule, target: Target): boolean {
  const isHost = host.startsWith("*.") ? target.host.endsWith(host.slice(1)) : host === target.host;
  const isSame = isHost || (isLoopback(host) && isLoopback(target.host) && [host, target.host].includes("localhost"));
  return isSame && (port === null ? WEB_PORTS.includes(target.port) : port === target.port);
}

/** The shortest entry that covers `target`. */
export const entryFor = ({ host, port }: Target): string =>
  WEB_PORTS.includes(port) && !isLoopback(host) ? host : `${host}:${port}`;

/** The line of the configuration that allows `hosts`, beside those that it names already. */
export function lineAllowing(key: string, hosts: string[]): string {
  const quoted = hosts.map((host) => (/^[a-z][\w-]*\.[\w.-]+$/.test(host) ? host : `"${host}"`));
  return `${key}: { hosts: [${quoted.join(", ")}] }`;
}

const HOST_FIX = 'Write a host, such as huggingface.co, "*.hf.co" or "localhost:5000".';

const hostSchema = z.string(HOST_FIX).transform((written, context) => {
  const text = written.trim();
  // People paste the address that their program uses.
  const rule = ruleOf(/^https?:\/\//i.test(text) && URL.canParse(text) ? entryFor(targetOf(new URL(text))) : text);
  if (rule && (rule.port !== null || !isLoopback(rule.host)))
    return rule.port === null ? rule.host : `${rule.host}:${rule.port}`;
  const message = rule
    ? `Add the port, as in "${rule.host}:5000".`
    : text === "*"
      ? 'To allow every host, write "sandbox: { network: true }".'
      : HOST_FIX;
  context.addIssue({ code: "custom", message });
  return z.NEVER;
});

export const hostsSchema = names(hostSchema)
  .refine((hosts) => hosts.length <= LIMITS.hosts, `List at most ${LIMITS.hosts}. "*.hf.co" covers a whole domain.`)
  .default([]);
