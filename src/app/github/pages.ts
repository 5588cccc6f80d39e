const MAX_PASSES = 6;

interface Written {
  id: number;
  updated_at: string;
}

/**
 * A list as it stood at one moment. A deletion between two pages moves a comment onto the page already read, and an
 * edit there goes unseen, so a list of several pages is read until a second pass bears the first out.
 */
export async function readSteadily<Item extends Written>(
  pages: () => AsyncIterable<{ data: Item[] }>,
): Promise<Item[]> {
  let earlier: Item[] | null = null;
  for (let pass = 0; pass < MAX_PASSES; pass++) {
    const read: Item[][] = [];
    for await (const { data } of pages()) read.push(data);
    const items = read.flat();
    if (read.length <= 1) return items;
    if (earlier?.every(({ id, updated_at: at }, index) => items[index]?.id === id && items[index].updated_at === at))
      return earlier;
    earlier = items;
  }
  throw new Error("The comments kept changing while they were read. The sweep will come back to them.");
}
