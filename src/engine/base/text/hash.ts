/** 64-bit FNV-1a. It tells versions of a text apart, and is no defence against a chosen collision. */
export function hashOf(text: string): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.from(text)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return hash.toString(16).padStart(16, "0");
}

/** 32-bit FNV-1a, which is fast enough for a page of the memory in every round. Seeds and stored ids come from it. */
export function hash32(text: string): number {
  let hash = 0x811c9dc5;
  const bytes = Buffer.from(text);
  for (let at = 0; at < bytes.length; at++) hash = Math.imul(hash ^ (bytes[at] ?? 0), 0x01000193);
  return hash >>> 0;
}

export const shortHash = (text: string): string => hash32(text).toString(16).padStart(8, "0");
