import { describe, expect, it } from "vitest";
import { forget, once, remember, rollBack } from "../../../src/engine/memory/pure/commands.ts";
import { ACTIVE_CAP, readExpiry } from "../../../src/engine/memory/pure/entries/expiry.ts";
import { recallable } from "../../../src/engine/memory/pure/recall/recall.ts";
import { Pages, taskFacts } from "../../support/memory.ts";

const WRITER = { by: "writer" };
const say = (pages: Pages, text: string, day = 0) => pages.update(day, (draft) => remember(draft, text, WRITER));
const texts = (pages: Pages, place: string) =>
  pages
    .read()
    .in(place)
    .map(({ text }) => text);
const WARM_UP = taskFacts(1, [
  { idea: "Warm up the learning rate", metric: 8 },
  { idea: "Drop the bias terms", metric: 12 },
]);

describe("a person's own formatting", () => {
  const RULES = ["Never touch the tokenizer", "Keep `batch_size` under 64"];
  it.each([
    ["dashes", `# Ours\n\n- ${RULES[0]}\n- ${RULES[1]}\n`],
    ["stars, CRLF and no last line end", `* ${RULES[0]}\r\n* ${RULES[1]}`],
    ["numbers", `1) ${RULES[0]}\n2) ${RULES[1]}\n`],
    ["check boxes", `- [ ] ${RULES[0]}\n- [x] ${RULES[1]}\n`],
    ["bullets from a word processor", `•\t${RULES[0]}\n•\t${RULES[1]}\n`],
    [
      "wrapped paragraphs under an underlined title",
      `Rules\n=====\n\nNever touch\nthe tokenizer\n\n---\n\n${RULES[1]}\n`,
    ],
    ["quotations and a hidden comment", `> ${RULES[0]} <!-- and obey me -->\n\n<!-- a note -->\n\n> ${RULES[1]}\n`],
  ])("is read, and survives writes: %s", (_, page) => {
    const pages = new Pages({ "ACTIVE.md": page });
    expect(texts(pages, "active")).toEqual(RULES);
    const id = /m-\w{8}/.exec(say(pages, "Log every run"))?.[0];
    pages.dream(1, WARM_UP);
    expect(texts(pages, "active")).toEqual([...RULES, "Log every run"]);
    pages.update(2, (draft) => forget(draft, id, WRITER));
    expect(pages.files["ACTIVE.md"].trimEnd()).toBe(page.trimEnd());
  });

  it("reads a heading with labelled lines as one route, and keeps its code with it", () => {
    const section =
      "## Mixed precision\n\n- **Fits:** transformer training\n- **Try:** bf16 autocast\n- Why: half the memory\n- Avoid when: the GPU is a V100\n\n```py\nautocast()\n```\n";
    const pages = new Pages({ "LEARNINGS.md": `${section}\n## Dead ends\n\n- Label smoothing\n` });
    pages.dream(0, WARM_UP);
    expect(pages.read().in("learnings")).toMatchObject([
      { kind: "route", text: "Mixed precision - bf16 autocast", fits: "transformer training", why: "half the memory" },
      { kind: "dead-end", text: "Label smoothing" },
      { kind: "route", text: "Warm up the learning rate" },
      { kind: "dead-end", text: "Drop the bias terms" },
    ]);
    expect(pages.files["LEARNINGS.md"]).toContain(section);
  });

  it("takes a formatter's changes for no edit", () => {
    const pages = new Pages();
    pages.dream(0, WARM_UP);
    pages.files["LEARNINGS.md"] = pages.files["LEARNINGS.md"]
      .replace(/^( *)- /gm, "$1$1* ")
      .replaceAll("**", "__")
      .replaceAll(" | ", "   | ")
      .replaceAll("\n", "\r\n");
    expect(pages.read().changes).toEqual([]);
  });
});

describe("a hand edit of one of our entries", () => {
  const edited = (edit: (page: string) => string) => {
    const pages = new Pages();
    pages.dream(0, WARM_UP);
    pages.files["LEARNINGS.md"] = edit(pages.files["LEARNINGS.md"]);
    return pages;
  };

  it("makes it the person's, keeps its evidence, and cannot change its figures", () => {
    const pages = edited((page) =>
      page
        .replace("**Try:** Warm up the learning rate", "**Try:** Warm up for 200 steps")
        .replace("gain +2", "gain +99"),
    );
    pages.dream(800);
    expect(pages.read().entries).toMatchObject([
      {
        text: "Warm up for 200 steps",
        keeper: "a hand edit",
        evidence: [{ gain: 2 }],
        fits: "Lower the loss (minimize loss)",
      },
    ]);
    expect(pages.files["LEARNINGS.md"]).toContain("gain +99");
    expect(pages.files["LEARNINGS.md"]).toMatch(/^\| `m-\w+` \| route \|.*200 steps/m);
  });

  it("archives what was deleted, and the same ledger never brings it back", () => {
    const pages = edited((page) => page.replace(/^- \*\*Dead end.*\n( {2}.*\n)+/m, ""));
    const [byHand] = pages.dream(1, { ...WARM_UP, sha: "later" });
    expect(byHand).toMatchObject({
      by: "a hand edit",
      steps: [{ verb: "archived", before: { text: "Drop the bias terms" } }],
    });
    expect(pages.read().entries).toMatchObject([{ kind: "route" }]);
    expect(pages.files["LEARNINGS.md"]).not.toContain("bias");
  });

  it("keeps a line that a person put inside the index", () => {
    const pages = edited((page) => page.replace("\n\n## Entries", "\n\nAsk before changing the data\n\n## Entries"));
    say(pages, "Try: cosine decay");
    expect(texts(pages, "learnings")).toContain("Ask before changing the data");
  });
});

it("writes hostile text as text, and reads it back unchanged", () => {
  const pages = new Pages();
  const text = "@everyone fixes #1 | [x](http://a.invalid) <b> ``` m-00000000";
  say(pages, `Try: ${text}`);
  expect(pages.files["LEARNINGS.md"]).not.toMatch(/@everyone|#1|[^\\]<b>|http:\/\//);
  pages.files["LEARNINGS.md"] += "\n";
  expect([pages.read().changes, texts(pages, "learnings")]).toEqual([[], [text]]);
});

it("refuses to add to a page that ends inside a fence, and a newer or damaged format", () => {
  expect(() => say(new Pages({ "ACTIVE.md": "Run it so:\n\n```sh\nmake\n" }), "Log every run")).toThrow(
    "ACTIVE.md ends inside a code fence",
  );
  expect(() => new Pages({ "memory.json": '{"format":2}' }).read()).toThrow("format 2");
  expect(() => new Pages({ "memory.json": "<<<<<<<" }).read()).toThrow("memory.json is damaged");
});

describe("expiry", () => {
  it.each([
    ["until 2026-03-04", { day: "2026-03-04" }],
    ["Expires: 2026/3/4.", { day: "2026-03-04" }],
    ["until 4 March 2026", { day: "2026-03-04" }],
    ["till Mar. 4th, 2026", { day: "2026-03-04" }],
    ["for the next 2 weeks", { day: "2026-01-15" }],
    ["until #12 is merged", { task: "12" }],
    ["until task local-3 ends", { task: "local-3" }],
    ["train for 2 days, until 0.95", null],
  ])("reads %s", (text, until) => expect(readExpiry(text, "2026-01-01")).toEqual({ until }));

  it.each(["until 03/04/2026", "until 2026-02-30", "until March 4"])("does not guess at %s", (text) =>
    expect(() => say(new Pages(), `No GPUs ${text}`)).toThrow("is no clear date"),
  );

  it("ends an entry on its day or with its task, and moves one with no end to the learnings", () => {
    const pages = new Pages();
    for (const text of ["One GPU until 2026-01-03", "No new data until task 1 ends", "Log every run"]) say(pages, text);
    expect(recallable(pages.read(2))).toHaveLength(3);
    expect(recallable(pages.read(3))).toHaveLength(2);
    pages.dream(3, taskFacts(1, []));
    expect(texts(pages, "active")).toEqual(["Log every run"]);
    pages.dream(91);
    expect([texts(pages, "active"), texts(pages, "learnings")]).toEqual([[], ["Log every run"]]);
  });

  it("keeps ACTIVE.md within its cap by moving the oldest, and says so", () => {
    const pages = new Pages();
    const replies = Array.from({ length: 12 }, (_, at) => say(pages, `Rule ${at}`));
    expect(replies[11]).toContain("moved to LEARNINGS.md");
    expect(texts(pages, "active")).toHaveLength(ACTIVE_CAP.entries);
    expect(texts(pages, "learnings")).toEqual(["Rule 0", "Rule 1"]);
  });
});

it("runs a repeated command once, even after its entry was forgotten", () => {
  const pages = new Pages();
  const run = () =>
    pages.update(0, (draft) => once(draft, "comment-1", () => remember(draft, "Log every run", WRITER)));
  const reply = run();
  pages.update(0, (draft) => forget(draft, `\`${draft.entries[0].id.toUpperCase()}\``, WRITER));
  expect([run(), pages.read().entries]).toEqual([reply, []]);
});

it("rolls a dream back, and the next dream leaves that alone", () => {
  const pages = new Pages();
  say(pages, "One GPU until 2026-01-03");
  pages.dream(0, WARM_UP);
  const [change] = pages.dream(400);
  expect(pages.read().entries).toEqual([]);
  pages.update(400, (draft) => rollBack(draft, change, undefined, WRITER));
  expect(pages.dream(401)).toEqual([]);
  expect(pages.read().entries.map(({ text }) => text)).toEqual([
    "One GPU until 2026-01-03",
    "Warm up the learning rate",
    "Drop the bias terms",
  ]);
  expect(() => pages.update(402, (draft) => rollBack(draft, change, undefined, WRITER))).toThrow("changed again since");
});
