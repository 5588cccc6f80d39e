import { type Draft, ENTRY_ID, type Entry } from "../entries/draft.ts";
import { describeExpiry, readExpiry, withCondition } from "../entries/expiry.ts";
import { type Block, fieldsOf, fingerprintOf } from "./page.ts";

const BY_HAND = "a hand edit";

export type PagePlace = Exclude<Entry["place"], "inbox">;
export type PlacedBlock = Block & { place: PagePlace };

/** Where `shown` has the heading that a person's entry stood under. */
export const headingKey = (id: string): string => `${id} heading`;

/**
 * Updates the entries to match the pages, which win any conflict, and returns the id of each block's entry.
 * `shown` has the fingerprint of each entry's block as it was last written.
 */
export function takeHandEdits(
  draft: Draft,
  blocks: PlacedBlock[],
  shown: Record<string, string>,
): Map<PlacedBlock, string> {
  draft.begin(BY_HAND);
  const unmatched = new Map(draft.entries.filter(({ place }) => place !== "inbox").map((entry) => [entry.id, entry]));
  const ids = new Map<PlacedBlock, string>();
  const match = (block: PlacedBlock, entry: Entry) => {
    ids.set(block, entry.id);
    unmatched.delete(entry.id);
  };

  for (const block of blocks) {
    const fingerprint = fingerprintOf(block.text);
    const same = [...unmatched.values()].filter(({ id }) => shown[id] === fingerprint);
    const entry = same.find(({ place }) => place === block.place) ?? same[0];
    if (!entry) continue;
    match(block, entry);
    const now = reread(entry, block, shown[headingKey(entry.id)] ?? "", draft.today);
    if (entry.place !== block.place)
      draft.put("moved", { ...now, place: block.place, keeper: BY_HAND, added: draft.today }, "Moved by hand.");
    else if (now !== entry) draft.put("edited", now, "Edited by hand.");
  }
  for (const block of blocks.filter((block) => !ids.has(block))) {
    const old = block.text
      .match(ENTRY_ID)
      ?.map((id) => unmatched.get(id))
      .find(Boolean);
    const { holds, ...fields } = fieldsOf(block, old !== undefined);
    // A generated "Holds" line that was left as it was does not set a new end date.
    const keepsEnd = old && holds.endsWith(describeExpiry(old));
    const stated = readExpiry(`${keepsEnd ? "" : holds} ${fields.text} ${block.heading}`, draft.today).until;
    const until = stated ?? (keepsEnd ? old.until : null);
    const text = stated || keepsEnd ? fields.text : withCondition(fields.text, holds);
    const said = { ...fields, text, until, place: block.place, keeper: BY_HAND, written: block.text };
    if (old) draft.put("edited", { ...old, ...said }, "Edited by hand.");
    match(block, old ?? draft.add({ ...said, source: { kind: "person", name: BY_HAND } }, "Written by hand."));
  }
  for (const entry of unmatched.values()) draft.archive(entry, "Removed or rewritten by hand.");
  draft.arrange(blocks.flatMap((block) => (block.place === "active" && ids.get(block)) || []));
  return ids;
}

/** Finds the edits that a fingerprint misses: a new heading, or a `*` or a space that changes a person's meaning. */
function reread(entry: Entry, block: Block, heading: string, today: string): Entry {
  const { id, written } = entry;
  if (written === undefined) return entry;
  const read = (text: string, heading: string) => {
    const { holds, ...fields } = fieldsOf({ text, heading }, text.includes(id));
    const { until } = readExpiry(`${holds} ${fields.text} ${heading}`, today);
    return { ...fields, text: until ? fields.text : withCondition(fields.text, holds), until };
  };
  const before = new Map(Object.entries(read(written, heading)));
  const changed = Object.entries(read(block.text, block.heading)).filter(
    ([name, value]) => JSON.stringify(value) !== JSON.stringify(before.get(name)),
  );
  return changed.length > 0 ? { ...entry, ...Object.fromEntries(changed), written: block.text } : entry;
}
