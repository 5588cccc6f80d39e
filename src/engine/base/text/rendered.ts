import type { Nodes } from "mdast";
import { toString as plainText } from "mdast-util-to-string";
import { LIMITS } from "../limits.ts";
import { checkSize } from "./cut.ts";
import { visible } from "./inert.ts";
import { nodesOf, parseMarkdown, spanOf } from "./markdown.ts";
import { decodeEntity } from "./markdown-tokens.ts";

interface Cut {
  start: number;
  end: number;
  /** What takes its place. */
  text: string;
}

/** Taking one thing out can join its neighbours into another, so it is repeated, but not for ever. */
const MAX_PASSES = 6;
const NEVER_SHOWN = /^(script|style|template|noscript|iframe|object|svg|math|title|head|rp|video|audio|canvas|dialog)$/;
const HAS_NO_CONTENT = /^(br|hr|img|input|meta|link|source|wbr)$/;
const HIDING = /\shidden\b|display\s*:\s*none|visibility\s*:\s*hidden|(font-size|opacity)\s*:\s*0(?![.\d]*[1-9])/i;
const MARKUP =
  /<!--(?:-?>|[\s\S]*?(?:-->|$))|<!\[CDATA\[[\s\S]*?(?:\]\]>|$)|<[!?][^>]*(?:>|$)|<(\/?)([a-z][^\s/>]*)(?![^\s/>])((?:"[^"]*"|'[^']*'|[^>"'])*)(?:>|["'][\s\S]*|$)/iy;
const NESTED_QUOTE = /^(?:[-+*\d.) \t]*>){2}[-+*\d.) \t>]*/gm;
/** One joiner or selector belongs to a script or an emoji. A run of them, or one between Latin letters, is a code. */
const CARRIERS =
  /(?![\u200c\u200d]|[\ufe00-\ufe0f])\p{DI}|\p{DI}{3,}|(?<=^|[\s -~])(?!\ufe0f\u20e3)\p{DI}+|\p{VS}{2,}/gu;

/**
 * Markdown without what a reader of the rendered text does not see, which would otherwise reach the agent unread by
 * the writer who approved it. Code stays as it is, but for invisible characters. Text that was `typed` in a terminal or
 * a file was read as it stands, so there a plain tag such as <unk> is a word, and stays.
 */
export function asRendered(markdown: string, { typed = false } = {}): string {
  // Invisible characters go after the first parse: one before a fence makes it no fence on GitHub.
  let text = markdown.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  for (let pass = 0; pass < MAX_PASSES; pass++) {
    text = text.replace(NESTED_QUOTE, untabbed);
    const next = visible(withCuts(text, cutsIn(text, typed)))
      .replace(CARRIERS, "")
      .replace(/^\s*\n/, "")
      .trimEnd();
    if (next === text) return text.replace(/^ {1,3}(?! )/, "");
    text = next;
  }
  // Only text that was built to hide something has this many layers.
  return text.slice(0, text.search(/[<[&]|$/)).trimEnd();
}

/** markdown-it miscounts a tab after the marks of nested quotes, and would take a hidden comment for code. */
const untabbed = (margin: string): string =>
  margin.split("\t").reduce((line, next) => line + " ".repeat(4 - (line.length % 4)) + next);

function withCuts(source: string, cuts: Cut[]): string {
  let [result, at] = ["", 0];
  for (const { start, end, text } of cuts.sort((a, b) => a.start - b.start || b.end - a.end)) {
    if (start >= at) result += source.slice(at, start) + text;
    at = Math.max(at, end);
  }
  return result + source.slice(at);
}

const target = (url: string): string =>
  `(${url.replace(/[\s()<>]/g, (sign) => `%${sign.charCodeAt(0).toString(16).padStart(2, "0")}`)})`;

function cutsIn(source: string, typed: boolean): Cut[] {
  const nodes = nodesOf(parseMarkdown(source));
  const definitions = nodes.filter((node) => node.type === "definition").toReversed();
  const urls = new Map(definitions.map(({ identifier, url }) => [identifier, url]));
  const copied = nodes.reduce(
    (sum, node) => sum + ("identifier" in node ? (urls.get(node.identifier)?.length ?? 0) : 0),
    0,
  );
  checkSize("Its text, with each link written out,", copied, LIMITS.intentBytes, "Use fewer or shorter links.");
  const referred = footnotesReferredTo(source);
  const cuts = nodes.flatMap((node): Cut[] => {
    const { start, end } = spanOf(node);
    const matching = (pattern: RegExp, hides: (match: RegExpExecArray) => boolean = () => true): Cut[] =>
      [...source.slice(start, end).matchAll(pattern)]
        .filter(hides)
        .map(({ 0: text, index }) => ({ start: start + index, end: start + index + text.length, text: "" }));
    switch (node.type) {
      case "definition":
        return [{ start, end, text: "" }];
      case "image":
      case "imageReference":
        return [{ start, end, text: `![]${target("url" in node ? node.url : (urls.get(node.identifier) ?? ""))}` }];
      case "link":
      case "linkReference": {
        const label = node.children.at(-1);
        const isBlank = plainText(node).trim() === "" && !node.children.some(({ type }) => type.startsWith("image"));
        if (!label || isBlank) return [{ start, end, text: "" }];
        if (node.type === "link" && !node.title) return [];
        const url = node.type === "link" ? node.url : (urls.get(node.identifier) ?? "");
        return [{ start: spanOf(label).end, end, text: `]${target(url)}` }];
      }
      case "code":
        return node.meta ? afterLanguage(source, start) : [];
      case "text":
        return [
          ...matching(/&#?\w+;/g, ([name]) => /^\p{DI}+$/u.test(decodeEntity(name))),
          ...matching(/\$(?=[^$\n]*\\[hv]?phantom\b)[^$\n]*\$/g),
        ];
      case "paragraph":
        // GitHub shows a footnote only if something refers to it.
        return matching(/^\[\^([^\]\s]+)\]:.*(?:\n(?!\[\^).*)*/gm, ([, name]) => !referred.has(`[^${name}]`));
      default:
        return [];
    }
  });
  return [...cuts, ...htmlCuts(source, nodes, typed)];
}

/** What follows the language on a fence's line is not shown. */
function afterLanguage(source: string, start: number): Cut[] {
  const line = /([`~]+[ \t]*[^ \t\n]*)[^\n]*/y;
  line.lastIndex = start;
  const [whole = "", shown = ""] = line.exec(source) ?? [];
  return [{ start: start + shown.length, end: start + whole.length, text: "" }];
}

/** Those whose label stands twice: once for the note, and once to refer to it. */
function footnotesReferredTo(source: string): Set<string> {
  const [once, twice] = [new Set<string>(), new Set<string>()];
  for (const [label] of source.matchAll(/\[\^[^[\]\s]+\]/g)) (once.has(label) ? twice : once).add(label);
  return twice;
}

/** Tags go and their content stays, unless the element is hidden. What is never closed hides all that follows. */
function htmlCuts(source: string, nodes: Nodes[], typed: boolean): Cut[] {
  const cuts: Cut[] = [];
  let hidden: { name: string; depth: number; cut: Cut } | undefined;
  let next = 0;
  for (const { start, end } of nodes.filter(({ type }) => type === "html").map(spanOf)) {
    for (let at = source.indexOf("<", Math.max(start, next)); at >= 0 && at < end; at = source.indexOf("<", next)) {
      MARKUP.lastIndex = at;
      const [markup = "", closes, tag = "", attributes = ""] = MARKUP.exec(source) ?? [];
      next = at + Math.max(1, markup.length);
      const name = tag.toLowerCase();
      if (!markup || (typed && tag && !attributes.includes("=") && !HIDING.test(attributes) && hidden?.name !== name))
        continue;
      const cut = { start: at, end: next, text: closes || HIDING.test(attributes) ? "" : standIn(name, attributes) };
      cuts.push(cut);
      if (hidden && hidden.name === name) {
        hidden.depth += closes ? -1 : 1;
        if (hidden.depth > 0) continue;
        hidden.cut.end = next;
        hidden = undefined;
      } else if (
        !hidden &&
        !closes &&
        !HAS_NO_CONTENT.test(name) &&
        (NEVER_SHOWN.test(name) || HIDING.test(attributes))
      ) {
        cut.end = source.length;
        hidden = { name, depth: 1, cut };
      }
    }
  }
  return cuts;
}

function standIn(name: string, attributes: string): string {
  const url = name === "img" && /\ssrc\s*=\s*["']?([^\s"']+)/i.exec(attributes)?.[1];
  if (url) return `![]${target(url)}`;
  return /^(br|p|li|tr|hr)$/.test(name) ? "\n" : /^t[dh]$/.test(name) ? " " : "";
}
