// Source code as statements of words, brackets and strings. That much is alike in all usual languages, and it is all
// that is needed to see what a statement prints. Any text can be read, since an agent's code may not even compile.

/** A value inside a string, with the format that follows it, such as `.4f`. */
export interface Slot {
  nodes: Node[];
  format: string;
}

export type Node =
  | { kind: "name" | "number" | "sign"; text: string }
  | { kind: "group"; open: string; nodes: Node[] }
  | { kind: "string"; parts: (string | Slot)[] };

export interface Statement {
  nodes: Node[];
  line: number;
  indent: number;
}

type Language = "python" | "script" | "shell" | "c" | "lua" | "hash";

const LANGUAGES: [RegExp, Language][] = [
  [/\.py[xw]?$/i, "python"],
  [/\.[cm]?[jt]sx?$/i, "script"],
  [/(\.((ba|z)?sh|sbatch|slurm|mk)|(^|\/)(GNU)?makefile)$/i, "shell"],
  [/\.(c|cc|cpp|cxx|cu|cuh|h|hpp|rs|go|java|kt|scala|cs|swift|zig|php)$/i, "c"],
  [/\.lua$/i, "lua"],
  [/\.(r|jl|rb|pl|awk)$/i, "hash"],
];

/** Undefined for what is no program. A file with no extension is known by its first line. */
export function languageOf(path: string, text: string): Language | undefined {
  const named = LANGUAGES.find(([pattern]) => pattern.test(path))?.[1];
  const program = /^#!.*/.exec(text.slice(0, 200))?.[0];
  if (named || !program) return named;
  return /python|uv run/.test(program) ? "python" : /node|deno|bun/.test(program) ? "script" : "shell";
}

/** Deeper brackets are read as plain signs. */
const MAX_DEPTH = 40;
/** After each, the rest of the file is read again. */
const MAX_TYPOS = 2;
/** A longer statement is data. */
const MAX_NODES = 1000;

const C_COMMENT = /\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/y;
const COMMENTS: Record<Language, RegExp> = {
  python: /#.*/y,
  hash: /#.*/y,
  shell: /(?<!\S)#.*/y,
  lua: /--.*/y,
  script: C_COMMENT,
  c: C_COMMENT,
};
const SPACE = /(?:[^\S\n]|\\\n)+/y;
const NAME = /[\p{L}_][\p{L}\d_]*/uy;
const NUMBER = /(?:\d[\d_]*(?:\.(?!\.)\d*)?|\.\d+)(?:e[-+]?\d+)?/iy;
const SIGN = /(?:\*\*|\/\/|[-+*/%:<>=!|&])=|\*\*|\/\/|<<|>>|=>|->|::|\.{2,3}|&&|\|\||[\s\S]/y;
const QUOTE = /(?:[fFrRbBuU]{1,2}|\$)?(?:"""|'''|["'`])/y;
/** Where an apostrophe may be a lifetime or a transpose, it is a quote only around one character. */
const CHARACTER = /'(?:\\.|[^\\'\n])'/y;
const REGULAR_EXPRESSION = /(?<=[(,=:] ?)\/(?![/*])(?:\\.|[^\\/\n]){1,200}\//y;
const CONTINUES = /\s{1,200}(?:\.(?!\.)|<<|[+?])/y;
const CLOSERS = ")]}";
const ESCAPES: Record<string, string> = { n: "\n", r: "\n", t: " ", "\n": "" };

export const isSign = (node: Node | undefined, ...texts: string[]): boolean =>
  node?.kind === "sign" && texts.includes(node.text);

export const nameOf = (node: Node | undefined): string => (node?.kind === "name" ? node.text : "");

/** The pieces of `nodes` between any of these signs. */
export function splitAt(nodes: Node[], ...signs: string[]): Node[][] {
  const pieces: Node[][] = [[]];
  for (const node of nodes) {
    if (isSign(node, ...signs)) pieces.push([]);
    else pieces.at(-1)?.push(node);
  }
  return pieces.filter((piece) => piece.length > 0);
}

/** Every node at any depth, in the order of the source. */
export function allNodes(nodes: Node[], found: Node[] = []): Node[] {
  for (const node of nodes) {
    found.push(node);
    if (node.kind === "group") allNodes(node.nodes, found);
    if (node.kind === "string")
      for (const part of node.parts) if (typeof part !== "string") allNodes(part.nodes, found);
  }
  return found;
}

/** Whether a shell command's next argument is code, as after `awk` or `python -c`. */
const awaitsProgram = (nodes: Node[]): boolean =>
  /(awk|(python\d?|node|perl|ruby|julia|Rscript) +[cep])$/.test(nodes.slice(-3).map(nameOf).join(" "));

export const statementsIn = (text: string, language: Language): Statement[] => new Reader(text, language).read();

class Reader {
  #at = 0;
  #line = 1;
  /** The offset up to which `#line` has been counted, and where that line starts. */
  #counted = 0;
  #lineStart = 0;
  #typos = 0;
  readonly #statements: Statement[] = [];

  constructor(
    private readonly text: string,
    private readonly language: Language,
  ) {}

  read(): Statement[] {
    while (this.#at < this.text.length) this.#block(0);
    return this.#statements.filter(({ nodes }) => nodes.length > 0 && allNodes(nodes).length <= MAX_NODES);
  }

  #take(pattern: RegExp): string {
    pattern.lastIndex = this.#at;
    const found = pattern.exec(this.text)?.[0] ?? "";
    this.#at += found.length;
    return found;
  }

  #skip(text: string): boolean {
    const isThere = this.text.startsWith(text, this.#at);
    if (isThere) this.#at += text.length;
    return isThere;
  }

  /** The next character that is neither a space nor in a comment. */
  #peek(): string {
    while (this.#take(SPACE) || this.#take(COMMENTS[this.language]));
    return this.text[this.#at] ?? "";
  }

  /** Reads statements up to a closing brace. */
  #block(depth: number): void {
    for (let next = this.#peek(); next !== "" && !this.#skip("}"); next = this.#peek()) {
      if (this.#skip("\n") || this.#skip(";")) continue;
      for (; this.#counted < this.#at; this.#counted++) {
        if (this.text[this.#counted] !== "\n") continue;
        this.#line++;
        this.#lineStart = this.#counted + 1;
      }
      const nodes: Node[] = [];
      this.#statements.push({ nodes, line: this.#line, indent: this.#at - this.#lineStart });
      const start = this.#at;
      while (!this.#endsStatement(nodes)) this.#node(nodes, depth);
      // A bracket that is never closed is a typo, and must not make the rest of the file look changed.
      if (this.language === "python" && this.#at > this.text.length && this.#typos++ < MAX_TYPOS) {
        nodes.length = 0;
        this.#at = this.text.indexOf("\n", start) + 1 || this.text.length;
      }
    }
  }

  #endsStatement(nodes: Node[]): boolean {
    const next = this.#peek();
    if (next !== "\n") return next === "" || next === ";" || next === "}";
    if (this.language === "python" || this.language === "shell") return true;
    CONTINUES.lastIndex = this.#at;
    return !isSign(nodes.at(-1), "=", "<<", ",", ".", "..", "*", "/", "+") && !CONTINUES.test(this.text);
  }

  /** Reads up to the closing bracket and past it, which is past the text's end if there is none. In a string's slot, any of `stops` ends it too. */
  #inside(depth: number, stops = ""): Node[] {
    const nodes: Node[] = [];
    for (let next = this.#peek(); next !== "" && !CLOSERS.includes(next); next = this.#peek()) {
      if (stops.includes(next) && !this.text.startsWith("!=", this.#at)) return nodes;
      this.#node(nodes, depth);
    }
    if (stops === "") this.#at++;
    return nodes;
  }

  /** Adds what comes next to `nodes`, and always moves on. */
  #node(nodes: Node[], depth: number): void {
    const { language } = this;
    const next = this.text[this.#at] ?? "";
    if (this.#skip("\n") || (language === "script" && next === "/" && this.#take(REGULAR_EXPRESSION))) return;
    if (depth < MAX_DEPTH && "([{".includes(next)) {
      this.#at++;
      if (next === "{" && this.#opensBlock(nodes.at(-1))) this.#block(depth + 1);
      else nodes.push({ kind: "group", open: next, nodes: this.#inside(depth + 1) });
      return;
    }
    if (depth < MAX_DEPTH && language === "shell" && `"'`.includes(next) && awaitsProgram(nodes)) {
      this.#at++;
      nodes.push({ kind: "group", open: "(", nodes: this.#inside(depth + 1, next) });
      this.#skip(next);
      return;
    }
    const string = depth < MAX_DEPTH && this.#quoted(nodes.at(-1), depth + 1);
    if (string) {
      nodes.push(string);
      return;
    }
    const name = this.#take(NAME);
    const number = name ? "" : this.#take(NUMBER);
    const text = name || number || this.#take(SIGN);
    if (text !== "$") nodes.push({ kind: name ? "name" : number ? "number" : "sign", text });
    if (language === "shell" && name === "echo" && depth < MAX_DEPTH) nodes.push(this.#echoed(depth + 1));
  }

  #opensBlock(before: Node | undefined): boolean {
    if (this.language === "python" || this.language === "lua") return false;
    if (this.language === "shell") return /(^|\s)\{$/.test(this.text.slice(Math.max(0, this.#at - 2), this.#at));
    return before !== undefined && !isSign(before, ",", "=", ":", "?", "...", "||") && nameOf(before) !== "return";
  }

  #quoted(before: Node | undefined, depth: number): Node | null {
    if (this.text[this.#at] === "'" && (this.language === "c" || this.language === "hash")) {
      const character = this.#take(CHARACTER);
      if (character) return { kind: "string", parts: [character.length > 3 ? "\n" : character.slice(1, -1)] };
      if (this.language === "c" || (before && before.kind !== "sign" && this.text[this.#at - 1] !== " ")) return null;
    }
    const opening = this.#take(QUOTE);
    if (!opening) return null;
    const quote = opening.replace(/^[^"'`]+/, "");
    const hasBraces = /[f$]/i.test(opening);
    const hasDollars = this.language === "script" ? quote === "`" : this.language !== "python" && quote === '"';
    const endsAt = (next: string) => this.#skip(quote) || (next === "\n" && quote.length === 1 && quote !== "`");
    return { kind: "string", parts: this.#parts(endsAt, { hasBraces, hasDollars }, depth) };
  }

  /** All that follows `echo` is text, with or without quotes. */
  #echoed(depth: number): Node {
    this.#take(/(?: +-[ne]+)* */y);
    let quote = "";
    const endsAt = (next: string): boolean => {
      for (; next !== "" && (quote || `"'`).includes(next); next = this.text[++this.#at] ?? "")
        quote = quote ? "" : next;
      return next === "" || next === "\n" || (!quote && ";|&>)#".includes(next));
    };
    return { kind: "string", parts: this.#parts(endsAt, { hasBraces: false, hasDollars: true }, depth) };
  }

  #parts(endsAt: (next: string) => boolean, { hasBraces = false, hasDollars = false }, depth: number) {
    const parts: (string | Slot)[] = [];
    let text = "";
    while (this.#at < this.text.length && !endsAt(this.text[this.#at] ?? "")) {
      const isDoubled = hasBraces && (this.#skip("{{") || this.#skip("}}"));
      const slot = isDoubled ? null : hasBraces ? this.#braceSlot(depth) : hasDollars && this.#dollarSlot(depth);
      if (slot) {
        // Python's `{loss=}` prints the name too.
        const named = isSign(slot.nodes.at(-1), "=") && slot.nodes.pop() ? `${nameOf(slot.nodes.at(-1))}=` : "";
        parts.push(text + named, slot);
        text = "";
      } else if (!isDoubled) {
        const isEscaped = this.#skip("\\");
        const next = this.text[this.#at++] ?? "";
        text += (isEscaped ? ESCAPES[next] : undefined) ?? next;
      }
    }
    return [...parts, text];
  }

  #braceSlot(depth: number): Slot | null {
    if (!this.#skip("{")) return null;
    const nodes = this.#inside(depth, ":!\n");
    return { nodes, format: this.#take(/(?:[^{}\n]|\{\w{0,40}\}){0,60}\}?/y).replace(/^(![rsa])?:?|\}$/g, "") };
  }

  #dollarSlot(depth: number): Slot | null {
    if (this.#take(/[$#]\{|\$\(/y)) return { nodes: this.#inside(depth), format: "" };
    const name = this.language === "script" ? "" : this.#take(/\$\w+/y).slice(1);
    return name ? { nodes: [{ kind: "name", text: name }], format: "" } : null;
  }
}
