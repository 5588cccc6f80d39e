import { bare, operandsOf } from "./expression.ts";
import { allNodes, isSign, languageOf, type Node, nameOf, type Statement, splitAt, statementsIn } from "./syntax.ts";

export interface Assignment {
  /** The place of its statement. */
  at: number;
  path: string[];
  operator: string;
  value: Node[];
}

const MAX_TARGETS = 10;
const OPERATORS = ["=", "+=", "-=", "*=", "/=", "//=", "**=", ":="];
const DECLARES = /^(const|let|var|mut|val|local)$/;
const DEFINES = /^(def|function|fn|func)$/;
const IN_PLACE = /^(mul|div|sub|add|fill|zero|clamp|copy)_$/;

/** One version of one file. */
export class Source {
  readonly statements: Statement[];
  /** The names in each statement. */
  readonly namesAt: Set<string>[];
  readonly names = new Set<string>();
  /** By the variable's name, in the order of the file. */
  readonly assignments = new Map<string, Assignment[]>();
  /** The place of each function's first statement, by its name. */
  readonly functions = new Map<string, number>();
  /** For each statement, the place of the function that it is in, or -1. */
  readonly owners: number[] = [];
  readonly isShell: boolean;
  readonly #computed = new Set<string>();

  constructor(
    readonly path: string,
    text: string,
  ) {
    const language = languageOf(path, text);
    this.isShell = language === "shell";
    this.statements = language ? statementsIn(text.replace(/\r+\n?/g, "\n"), language) : [];
    this.namesAt = this.statements.map(({ nodes }) => new Set(allNodes(nodes).map(nameOf)));
    const open: { at: number; indent: number }[] = [];
    for (const [at, { nodes, indent }] of this.statements.entries()) {
      while ((open.at(-1)?.indent ?? -1) >= indent) open.pop();
      this.owners.push(open.at(-1)?.at ?? -1);
      for (const name of this.namesAt[at] ?? []) this.names.add(name);
      const defines = nodes.findIndex((node, index) => DEFINES.test(nameOf(node)) && nameOf(nodes[index + 1]) !== "");
      if (defines >= 0 || isSign(nodes.at(-1), "=>")) {
        this.functions.set(
          nameOf(defines >= 0 ? nodes[defines + 1] : nodes.findLast((_, index) => isSign(nodes[index + 1], "="))),
          at,
        );
        open.push({ at, indent });
      }
      for (const assignment of assignmentsIn(nodes)) {
        const [name = ""] = assignment.path;
        const earlier = this.assignments.get(name) ?? [];
        this.assignments.set(name, earlier);
        earlier.push({ ...assignment, at });
        if (assignment.operator !== "=" || operandsOf(assignment.value).length > 0) this.#computed.add(name);
      }
    }
  }

  /** Whether the file only ever sets this variable to plain numbers. */
  isConstant(name: string): boolean {
    return this.assignments.has(name) && !this.#computed.has(name);
  }
}

/** What a statement assigns. What it returns is assigned to the variable `return`. */
export function assignmentsIn(nodes: Node[]): Omit<Assignment, "at">[] {
  const returns = nodes.findIndex((node) => nameOf(node) === "return");
  if (returns >= 0) return [{ path: ["return"], operator: "=", value: bare(nodes.slice(returns + 1)).nodes }];
  const isArrow = (index: number) => isSign(nodes[index], "<") && isSign(nodes[index + 1], "-");
  const at = nodes.findIndex((node, index) => isSign(node, ...OPERATORS) || (index === 1 && isArrow(index)));
  const sign = nodes[at];
  if (sign?.kind !== "sign") return inPlace(nodes);
  const operator = /^[:<]/.test(sign.text) ? "=" : sign.text;
  const value = nodes.slice(at + (isArrow(at) ? 2 : 1));
  const targets = splitAt(withoutType(nodes.slice(0, at)), ",").slice(0, MAX_TARGETS);
  const values = targets.length > 1 ? splitAt(value, ",") : [];
  return targets.flatMap((target, index) => {
    const path = operandsOf(target).at(-1)?.path;
    const own = values.length === targets.length ? values[index] : undefined;
    return path ? [{ path, operator, value: bare(own ?? value).nodes }] : [];
  });
}

function withoutType(target: Node[]): Node[] {
  const colon = target.findIndex((node) => isSign(node, ":"));
  const names = target.slice(0, colon).filter((node) => !DECLARES.test(nameOf(node)));
  return colon > 0 && names.length === 1 && nameOf(names[0]) !== "else" ? names : target;
}

/** PyTorch's `loss.mul_(0.5)`. */
function inPlace(nodes: Node[]): Omit<Assignment, "at">[] {
  const [method, args] = nodes.slice(-2);
  const path = IN_PLACE.test(nameOf(method)) ? operandsOf(nodes.slice(0, -3)).at(-1)?.path : undefined;
  return path && args?.kind === "group" ? [{ path, operator: nameOf(method), value: args.nodes }] : [];
}
