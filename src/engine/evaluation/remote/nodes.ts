import { z } from "zod";
import { DAY_MS } from "../../base/duration.ts";
import { loadJson, saveJson } from "../../base/system/disk.ts";

/** Stands in place of the hardware of a node that has no working card. */
const BROKEN = "broken";
/** A driver may be repaired at any time. */
const BROKEN_MS = 30 * 60_000;

/** By node: when each hardware was last found on it. */
const sightingsSchema = z.record(z.string(), z.record(z.string(), z.number()));

/** A node as its scheduler lists it. Nodes of one `kind` are described alike. */
export interface Listed {
  name: string;
  kind: string;
  isInService: boolean;
}

/** What jobs have found on a cluster's nodes in the last day, by which a run is steered to the hardware that it needs. */
export class Nodes {
  constructor(
    private readonly file: string,
    private readonly list: () => Promise<Listed[]>,
  ) {}

  /** `hardware` is null for a node that has no working card. */
  note(node: string, hardware: string | null): void {
    const all = this.#sightings();
    saveJson(this.file, { ...all, [node]: { ...all[node], [hardware ?? BROKEN]: Date.now() } });
  }

  /** The broken nodes. With `on`, also those that have shown only other hardware, and the others of their kind. */
  async toAvoid(on: string | undefined): Promise<string[]> {
    const broken = this.#where((found) => found.includes(BROKEN));
    const unlike = on ? this.#where((found) => !found.includes(on) && !found.includes(BROKEN)) : [];
    if (unlike.length + broken.length === 0) return [];
    const nodes = await this.list();
    const alike = this.#where((found) => found.includes(on ?? ""));
    const [wrong, right] = [kindsOf(nodes, unlike), kindsOf(nodes, alike)];
    const isUnlike = ({ name, kind }: Listed) => unlike.includes(name) || (wrong.has(kind) && !right.has(kind));
    return [...new Set(nodes.filter((node) => broken.includes(node.name) || isUnlike(node)).map(({ name }) => name))];
  }

  /** Whether no node of a kind that has shown this hardware takes jobs. */
  async areOutOfService(on: string): Promise<boolean> {
    const nodes = await this.list();
    const kinds = kindsOf(
      nodes,
      this.#where((found) => found.includes(on)),
    );
    return kinds.size > 0 && !nodes.some(({ kind, isInService }) => isInService && kinds.has(kind));
  }

  #where(test: (found: string[]) => boolean): string[] {
    return Object.entries(this.#sightings()).flatMap(([node, found]) => (test(Object.keys(found)) ? node : []));
  }

  #sightings(): z.infer<typeof sightingsSchema> {
    const isRecent = ([hardware, atMs]: [string, number]) =>
      Date.now() - atMs < (hardware === BROKEN ? BROKEN_MS : DAY_MS);
    const recent = Object.entries(loadJson(this.file, sightingsSchema) ?? {}).flatMap(([node, all]) => {
      const found = Object.entries(all).filter(isRecent);
      return found.length > 0 ? [[node, Object.fromEntries(found)]] : [];
    });
    return Object.fromEntries(recent);
  }
}

const kindsOf = (nodes: Listed[], names: string[]): Set<string> =>
  new Set(nodes.flatMap(({ name, kind }) => (names.includes(name) ? kind : [])));
