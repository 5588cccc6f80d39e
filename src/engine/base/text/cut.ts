import { InputError } from "../errors.ts";
import { formatBytes } from "./number.ts";

const ELLIPSIS = "…";

export const byteLength = (text: string): number => Buffer.byteLength(text);

const isContinuation = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80;

/** The start of `text` in at most `maxBytes`, ellipsis included, cut between characters. */
export function head(text: string, maxBytes: number): string {
  if (byteLength(text) <= maxBytes) return text;
  const bytes = Buffer.from(text.slice(0, maxBytes));
  let end = maxBytes - byteLength(ELLIPSIS);
  if (end < 0) return "";
  while (isContinuation(bytes[end])) end--;
  return bytes.toString("utf8", 0, end) + ELLIPSIS;
}

/** The end of `text` in at most `maxBytes`, ellipsis included, cut between characters. */
export function tail(text: string, maxBytes: number): string {
  if (byteLength(text) <= maxBytes) return text;
  if (maxBytes < byteLength(ELLIPSIS)) return "";
  const bytes = Buffer.from(text);
  let start = bytes.length - maxBytes + byteLength(ELLIPSIS);
  while (isContinuation(bytes[start])) start++;
  return ELLIPSIS + bytes.toString("utf8", start);
}

/** Shares `total` among demands so that small ones are met in full and large ones get equal parts of the rest. */
export function fairShares(demands: number[], total: number): number[] {
  const shares = demands.map(() => 0);
  let left = Math.max(0, total);
  const order = demands.map((demand, index) => ({ demand, index })).sort((a, b) => a.demand - b.demand);
  for (const [position, { demand, index }] of order.entries()) {
    const share = Math.min(demand, Math.floor(left / (order.length - position)));
    shares[index] = share;
    left -= share;
  }
  return shares;
}

/** "a, b and 3 more" */
export function listSome(items: string[], most = 5): string {
  const shown = items.slice(0, most).join(", ");
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** The line that holds `offset`, from 1. */
export const lineAt = (text: string, offset: number): number => text.slice(0, offset).split("\n").length;

/** Throws an InputError such as "The goal is over 300 KB. Shorten it." */
export function checkSize(subject: string, content: string | number, maxBytes: number, fix: string): void {
  const bytes = typeof content === "number" ? content : byteLength(content);
  if (bytes > maxBytes) throw new InputError(`${subject} is over ${formatBytes(maxBytes)}. ${fix}`);
}
