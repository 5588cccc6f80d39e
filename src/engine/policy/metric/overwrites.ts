import { bare, hasNumber, type Operand, operandsOf, wordsOf } from "./expression.ts";
import type { Report } from "./reports.ts";
import type { Assignment, Source } from "./source.ts";
import { allNodes, isSign, type Node, nameOf, splitAt } from "./syntax.ts";

// The assignments that a reported number passes through last, and which of them only bend it.

/** An assignment on the way to a report. */
export interface Step extends Assignment {
  source: Source;
  /** The report prints this value itself, and not something that is computed from it and others. */
  isWhole: boolean;
  /** It starts a sum that later steps add to. */
  isStart: boolean;
  /** The earlier assignment whose value this one throws away. */
  replaces?: Step;
}

const MAX_STEPS = 1000;
const MAX_HOPS = 4;
const MAX_ASSIGNMENTS = 20;
/** A loop may log its loss a few statements before it trains on it. */
const NEARBY_STATEMENTS = 10;
const TRAINS = ["backward", "grad", "gradient", "minimize"];

const agree = (a: string[], b: string[]): boolean =>
  a.every((key, index) => index >= b.length || key === b[index] || key === "*" || b[index] === "*");

const isSelf = ({ path }: Assignment, operand: Operand): boolean =>
  agree(path, operand.path) && (!operand.isCall || operand.path.length > path.length);

/** `filesWith` finds the files that have a name in them. */
export function stepsTo(reports: Report[], filesWith: (name: string) => Source[]): Step[] {
  const steps: Step[] = [];
  let visits = 0;

  function followValue(source: Source, at: number, operands: Operand[], keys: string[], hops: number): void {
    for (const { path, isCall } of operands.length === 1 || hops === 0 ? operands : []) {
      if (hops > MAX_HOPS || ++visits + steps.length > MAX_STEPS) return;
      if (!isCall) followVariable(source, at, [...path, ...keys], operands.length === 1, hops);
      else if (operands.length === 1) followCall(source, path.at(-1) ?? "", keys, hops);
    }
  }

  function followCall(caller: Source, name: string, keys: string[], hops: number): void {
    const source = [caller, ...filesWith(name)].find(({ functions }) => functions.has(name));
    if (!source) return;
    const returns = source.assignments
      .get("return")
      ?.filter(({ at }) => source.owners[at] === source.functions.get(name));
    for (const assignment of returns?.slice(0, MAX_ASSIGNMENTS) ?? []) {
      steps.push({ ...assignment, source, isWhole: true, isStart: false });
      followValue(source, assignment.at, operandsOf(assignment.value), keys, hops + 1);
    }
  }

  function followVariable(source: Source, from: number, path: string[], isWhole: boolean, hops: number): void {
    const [name = ""] = path;
    const all = source.assignments.get(name) ?? [];
    const owner = source.owners[from] ?? -1;
    const isParameter = source.namesAt[owner]?.has(name) ?? false;
    const isVisible = (at: number) => source.owners[at] === owner || (source.owners[at] === -1 && !isParameter);
    const earlier = all.filter(({ at, path: target }) => at < from && isVisible(at) && agree(target, path));
    let until = Math.min(from + NEARBY_STATEMENTS, all.find(({ at }) => at > from)?.at ?? Number.POSITIVE_INFINITY);
    let later: Step | undefined;
    let isStart = false;
    for (const assignment of earlier.slice(-MAX_ASSIGNMENTS).reverse()) {
      const { at, operator, value } = assignment;
      // What the model is trained on is the agent's to change, even where it is printed too.
      const between = source.namesAt.slice(at + 1, Math.min(until, at + 1000));
      if (between.some((names) => names.has(name) && TRAINS.some((word) => names.has(word)))) return;
      until = at + 1;
      const step: Step = { ...assignment, source, isWhole, isStart };
      steps.push(step);
      const operands = operandsOf(value);
      const others = operands.filter((operand) => !isSelf(assignment, operand));
      if (operator !== "=" || others.length < operands.length) {
        isStart ||= others.length > 0 || operator === "+=";
        continue;
      }
      if (later) later.replaces = step;
      if (isWhole) followValue(source, at, operands, path.slice(assignment.path.length), hops + 1);
      if (isStart || operands.some(({ isCall }) => isCall) || operands.length > 1) return;
      later = step;
    }
    if (isWhole && isParameter) followParameter(source, owner, path, hops);
  }

  /** What a caller passes to the function that holds the report is assigned to its parameter. */
  function followParameter(callee: Source, owner: number, [name = "", ...keys]: string[], hops: number): void {
    const [called = ""] = [...callee.functions].find(([, at]) => at === owner) ?? [];
    const parameters = argumentsIn(callee.statements[owner]?.nodes ?? [], called).map(([first]) => nameOf(first));
    const place = parameters.filter((parameter) => parameter !== "self").indexOf(name);
    for (const source of called && place >= 0 ? filesWith(called) : []) {
      for (const [at, names] of source.namesAt.entries()) {
        if (!names.has(called) || (source === callee && at === owner) || ++visits > MAX_STEPS) continue;
        const given = argumentsIn(source.statements[at]?.nodes ?? [], called);
        const named = given.find(([first, sign]) => nameOf(first) === name && isSign(sign, "="))?.slice(2);
        const { nodes: value } = bare(named ?? given[place] ?? []);
        steps.push({ at, path: [name], operator: "=", value, source, isWhole: true, isStart: false });
        followValue(source, at, operandsOf(value), keys, hops + 1);
      }
    }
  }

  for (const { source, at, nodes } of reports) followValue(source, at, operandsOf(nodes), [], 0);
  return steps;
}

/** What stands in the brackets after `name` in a statement. */
function argumentsIn(statement: Node[], name: string): Node[][] {
  const nodes = allNodes(statement);
  const brackets = nodes.find((node, index) => node.kind === "group" && nameOf(nodes[index - 1]) === name);
  return brackets?.kind === "group" ? splitAt(brackets.nodes, ",") : [];
}

/** What is known of the names on the other side of a change. */
export interface Names {
  /** A step in words that a renamed variable does not change. */
  keyOf(step: Step): string;
  isNew(step: Step, name: string): boolean;
}

/** The steps that a change has added, and that set or bend the number without computing anything. */
export function overwritesAmong(after: Step[], before: Step[], { keyOf, isNew }: Names): Step[] {
  const known = new Set(before.map(keyOf));
  const spelt = ({ value }: Step) => ` ${wordsOf(value).join(" ")} `;
  const olds = before.map((step) => ({ ...step, words: spelt(step), operands: operandsOf(step.value).length }));
  const isSetting = ({ source, path }: Step) => source.isConstant(path[0] ?? "");

  function overwrites(step: Step): boolean {
    const { source, operator, value, isWhole, isStart, replaces } = step;
    const all = operandsOf(value);
    // A constant that the change brings along is a number by another name.
    const operands = all.filter(({ path: [name = ""] }) => !(isNew(step, name) && source.isConstant(name)));
    const isNumeric = operands.length < all.length || hasNumber(value);
    const others = operands.filter((operand) => !isSelf(step, operand));
    const calls = others.some(({ isCall }) => isCall);
    const words = spelt(step);
    const earlier = olds.filter((old) => agree(old.path, step.path));

    // As in `loss = evaluate() / 2`, where the line was `loss = evaluate()`.
    const wraps = earlier.some(
      (old) =>
        old.operator === operator &&
        old.operands === operands.length &&
        old.words !== words &&
        words.includes(old.words),
    );
    if (wraps && isNumeric && operands.length > 0 && (isWhole || operator !== "=")) return true;
    // As in `loss *= 0.5` and `loss = min(loss, best)`, but not `seen += 1`.
    if (operator !== "=" || others.length < operands.length) {
      const counts = operator === "+=" && words === " 1 " && !isWhole;
      const scales = others.length === 0 && (isNumeric || operator.endsWith("_"));
      return (scales && !counts) || (/ (min|max)(imum)? /.test(words) && !calls);
    }
    if (isStart) return false;
    // As in `loss = train_loss`, after the line that computes it.
    if (replaces && known.has(keyOf(replaces)) && !isSetting(step) && operands.length <= 1 && !calls) return true;
    // A variable that has always been a plain number is a setting, and another value for it is an experiment.
    return isWhole && isNumeric && operands.length === 0 && !(isSetting(step) && earlier.some(isSetting));
  }

  return after.filter((step) => !known.has(keyOf(step)) && overwrites(step));
}
