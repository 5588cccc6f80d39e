import { PassThrough } from "node:stream";
import fc from "fast-check";
import { expect } from "vitest";
import { z } from "zod";
import { AppServer } from "../../src/engine/agents/drivers/app-server.ts";
import { lastObjectIn } from "../../src/engine/base/text/formats.ts";
import { enabledIn, pluginsIn } from "../../src/engine/memory/pure/recall/capability.ts";
import { hostile, listOf, oneOf, property, soup, whole, word } from "./support.ts";

const answer = z.object({ pass: z.boolean(), why: z.string(), more: z.object({ score: z.number() }) });

property(
  "an agent's answer is the object that ends its words, whatever came before",
  fc.tuple(
    soup(["{", "}", '"', '{"pass": true}', "```json\n", "So: ", "\n"]),
    fc.boolean(),
    hostile,
    oneOf("", "\n```", " Done."),
  ),
  ([before, pass, why, after]) => {
    const said = { pass, why, more: { score: 1 } };
    expect(lastObjectIn(`${before}\n${JSON.stringify(said, null, 1)}${after}`, answer)).toEqual(said);
    expect(lastObjectIn(`${before}\n${JSON.stringify(said).slice(0, -2)}`, answer)).toBeNull();
  },
);

property(
  "a catalogue gives each plugin with a one-line name, and a folder only if it is in that repository",
  listOf(fc.tuple(hostile, fc.option(listOf(word, 0, 3)), fc.boolean()), 0, 5),
  (entries) => {
    const plugins = entries.map(([name, path]) => ({
      name,
      source: path ? `./${path.join("//")}` : { source: "github" },
    }));
    const read = pluginsIn(`\uFEFF${JSON.stringify({ name: "lab", plugins })}`);
    expect(read.map(({ folder }) => folder)).toEqual(
      entries.map(([, path]) => path?.map((part) => `${part}/`).join("") ?? null),
    );
    expect(read.filter(({ name }) => /[\r\n]/.test(name))).toEqual([]);
    const enabledPlugins = Object.fromEntries(entries.map(([, , on], index) => [`p${index}@lab`, on]));
    expect(enabledIn(JSON.stringify({ enabledPlugins }))).toEqual(
      Object.keys(enabledPlugins).filter((name) => enabledPlugins[name]),
    );
  },
);

property(
  "a goal mode's calls each get their own reply, in any order and among notifications",
  whole(1, 6).chain((count) => fc.shuffledSubarray([...Array(count).keys()], { minLength: count })),
  async (order) => {
    const server = new AppServer(new PassThrough(), new AbortController().signal);
    const heard = [];
    server.on("news", z.number(), (number) => heard.push(number));
    const calls = order.map(() => server.call("ask", {}, z.number()));
    for (const index of order) {
      for (const params of [index, "unknown"]) server.receive({ method: "news", params });
      server.receive({ id: index + 1, result: 10 * index });
    }
    expect([await Promise.all(calls), heard]).toEqual([order.map((_, index) => 10 * index), order]);
  },
  40,
);
