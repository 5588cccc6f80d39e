import { type Token, Tokenizer } from "parse5";
import { LIMITS } from "../limits.ts";
import { type Node, nodesOf, parseMarkdown, textOf } from "./markdown.ts";
import { checkSize, escapeMarkup as escaped, visible } from "./text.ts";

/** Taking one thing out can join its neighbours into another, so it is repeated, but not for ever. */
const MAX_PASSES = 6;
const NEVER_SHOWN = /^(script|style|template|noscript|iframe|object|svg|math|title|head|rp|video|audio|canvas|dialog)$/;
const HAS_NO_CONTENT = /^(br|hr|img|input|meta|link|source|wbr)$/;
const HIDING = /\shidden=|display\s*:\s*none|visibility\s*:\s*hidden|(font-size|opacity)\s*:\s*0(?![.\d]*[1-9])/i;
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
    const next = visible(shownOf(asHtml(text), typed))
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

const target = (url: unknown): string =>
  `(${String(url).replace(/[\s()<>]/g, (sign) => `%${sign.charCodeAt(0).toString(16).padStart(2, "0")}`)})`;

/** The source without what Markdown itself hides, and with all but its HTML escaped, as a browser would get it. */
function asHtml(source: string): string {
  const nodes = nodesOf(parseMarkdown(source));
  const urls = nodes.flatMap((node) => (node.meta?.label ? (node.attrGet("href") ?? node.attrGet("src") ?? []) : []));
  const copied = urls.reduce((sum: number, url) => sum + String(url).length, 0);
  checkSize("Its text, with each link written out,", copied, LIMITS.intentBytes, "Use fewer or shorter links.");

  const referred = footnotesReferredTo(escaped(source));
  const lines = source.split("\n");
  const html = lines.map((line): string | null => escaped(line));
  for (const { type, map, content, info, children } of nodes) {
    const [first = 0, after = 0] = map ?? [];
    const line = lines[first] ?? "";
    const rewrite = (text: string) => {
      html.fill(null, first, after);
      const parts = content.split("\n");
      for (const [at, part] of text.split("\n").entries())
        html[first + at] = withinMarks(lines[first + at] ?? "", parts[at] ?? "", part);
    };
    // What follows the language on a fence's line is not shown.
    if (type === "fence") html[first] = escaped(line.slice(0, line.length - afterLanguage(info).length));
    else if (type === "reference_definition")
      html.fill(null, first, after)[first] = escaped(line.slice(0, line.indexOf("[")));
    else if (type === "html_block") rewrite(escaped(content.replace(/\n$/, ""), /&/g));
    else if (type === "inline") {
      const text = inlineHtml(children)
        .replace(/\$(?=[^$\n]*\\[hv]?phantom\b)[^$\n]*\$/g, "")
        // GitHub shows a footnote only if something refers to it.
        .replace(/^(\[\^[^\]\s]+\]):.*(?:\n(?!\[\^).*)*/gm, (note, label) => (referred.has(label) ? note : ""));
      if (text !== escaped(content)) rewrite(text);
    }
  }
  return html.filter((line) => line !== null).join("\n");
}

/** `html` in the place that `content` has in `line`, so that the marks of quotes, lists and headings stay. */
function withinMarks(line: string, content: string, html: string): string {
  const words = content.trimStart();
  const at = line.replaceAll("\0", "\uFFFD").lastIndexOf(words);
  return at < 0 ? html : escaped(line.slice(0, at)) + html.trimStart() + escaped(line.slice(at + words.length));
}

const afterLanguage = (info: string): string => info.replace(/^[ \t]*[^ \t]*(?:[ \t]*$)?/, "");

const inlineHtml = (nodes: Node[] | null): string => (nodes ?? []).map(nodeHtml).join("");

function nodeHtml(node: Node): string {
  const { type, content, markup, children, written = "" } = node;
  switch (type) {
    case "html_inline":
      return escaped(content, /[&$]/g);
    case "code_inline":
      // A dollar sign in code opens no formula.
      return escaped(written, /[&<>"'$]/g);
    case "image":
      return escaped(`![]${target(node.attrGet("src"))}`);
    case "link_open": {
      if (markup === "autolink") return escaped(`<${textOf(node)}>`);
      const isPlain = !node.meta?.label && !node.attrGet("title");
      const label = inlineHtml(children);
      return label.trim() && `[${label}]${escaped(isPlain ? written : target(node.attrGet("href")))}`;
    }
    case "text_special":
      return /^\p{DI}+$/u.test(content) ? "" : escaped(markup);
    case "hardbreak":
      return "\\\n";
    case "em_open":
    case "strong_open":
      return markup + inlineHtml(children) + markup;
    default:
      return escaped(content);
  }
}

/** Those whose label stands twice: once for the note, and once to refer to it. */
function footnotesReferredTo(source: string): Set<string> {
  const [once, twice] = [new Set<string>(), new Set<string>()];
  for (const [label] of source.matchAll(/\[\^[^[\]\s]+\]/g)) (once.has(label) ? twice : once).add(label);
  return twice;
}

/** parse5 compares each attribute with all the earlier ones, which takes minutes over one long tag. */
class LinearTokenizer extends Tokenizer {
  protected override _leaveAttrName(): void {
    if (this.currentToken && "attrs" in this.currentToken) this.currentToken.attrs.push(this.currentAttr);
  }
}

/** Tags go and their content stays, unless the element is hidden. What is never closed hides all that follows. */
function shownOf(html: string, typed: boolean): string {
  let shown = "";
  let hidden: { name: string; depth: number } | undefined;

  function onText({ chars }: Token.CharacterToken): void {
    if (!hidden) shown += chars;
  }

  function onTag({ tagName: name, attrs, location }: Token.TagToken, opens: boolean): void {
    const written = html.slice(location?.startOffset, location?.endOffset);
    const hides = attrs.some(({ name, value }) => HIDING.test(` ${name}=${value}`));
    if (hidden) {
      if (hidden.name === name) hidden.depth += opens ? 1 : -1;
      if (hidden.depth === 0) hidden = undefined;
    } else if (typed && !hides && !written.includes("=")) {
      shown += written.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(Number(code)));
    } else if (opens && (hides || NEVER_SHOWN.test(name))) {
      if (!HAS_NO_CONTENT.test(name)) hidden = { name, depth: 1 };
    } else if (opens) shown += standIn(name, attrs);
  }

  const drop = () => {};
  new LinearTokenizer(
    { sourceCodeLocationInfo: true },
    {
      onStartTag: (tag) => onTag(tag, true),
      onEndTag: (tag) => onTag(tag, false),
      onCharacter: onText,
      onWhitespaceCharacter: onText,
      onNullCharacter: drop,
      onComment: drop,
      onDoctype: drop,
      onEof: drop,
    },
  ).write(html, true);
  return shown;
}

function standIn(name: string, attributes: Token.Attribute[]): string {
  const url = name === "img" && attributes.find((attribute) => attribute.name === "src")?.value;
  if (url) return `![]${target(url)}`;
  return /^(br|p|li|tr|hr)$/.test(name) ? "\n" : /^t[dh]$/.test(name) ? " " : "";
}
