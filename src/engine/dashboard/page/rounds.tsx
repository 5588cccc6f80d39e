import type { JSX, TargetedKeyboardEvent } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { formatSeconds } from "../../base/duration.ts";
import { formatUsd } from "../../base/text/text.ts";
import type { RoundLine, TaskView } from "../task-view.ts";
import { Badge } from "./parts.tsx";
import { changeRoute, currentRoute, hrefOf, type Route, replaceRoute, useKeys, withRound } from "./route.ts";

/** What each column sorts by. The largest comes first, and a round without one last. */
const ORDERS = new Map<string, (round: RoundLine) => number | null>([
  ["number", ({ number }) => number],
  ["metric", ({ score }) => score],
  ["gain", ({ credit }) => credit?.gain ?? null],
  ["time", ({ seconds }) => seconds],
  ["cost", ({ usd }) => usd],
]);

/** Every word has to match, in any order. Several `#7` name several rounds. */
function matching(rounds: RoundLine[], { filter = "", fate }: Route): RoundLine[] {
  const terms = filter.toLowerCase().split(/\s+/);
  const named = terms.flatMap((term) => (/^#\d+,?$/.test(term) ? Number.parseInt(term.slice(1), 10) : []));
  const words = terms.filter((term) => !/^#\d*,?$/.test(term));
  return rounds.filter(
    (round) =>
      (!fate || round.fate === fate) &&
      (named.length === 0 || named.includes(round.number)) &&
      words.every((word) => round.idea.toLowerCase().includes(word) || word === String(round.number)),
  );
}

/** A minus before the column's name turns the order round. */
function sorted(rounds: RoundLine[], sort: string): RoundLine[] {
  const keyOf = ORDERS.get(sort.replace(/^-/, ""));
  if (!keyOf) return rounds;
  const sign = sort.startsWith("-") ? -1 : 1;
  const known = rounds.filter((round) => keyOf(round) !== null);
  known.sort((a, b) => sign * ((keyOf(b) ?? 0) - (keyOf(a) ?? 0)));
  return [...known, ...rounds.filter((round) => keyOf(round) === null)];
}

export function Rounds({ task, route }: { task: TaskView; route: Route }): JSX.Element {
  const [input, list] = [useRef<HTMLInputElement>(null), useRef<HTMLDivElement>(null)];
  const { sort = "number" } = route;
  const shown = sorted(matching(task.rounds, route), sort);
  const hasCost = task.rounds.some(({ usd }) => usd);
  const hasGain = task.rounds.some(({ credit }) => credit);
  const rowOf = (number: number) => list.current?.querySelector<HTMLElement>(`[data-number="${number}"]`);

  // The list is one stop for Tab, at the round that was open last. Closing a round gives the focus back to it.
  const lastOpen = useRef(0);
  const picked = useRef(0);
  if (route.round) lastOpen.current = Number(route.round);
  const stop = shown.find(({ number }) => number === lastOpen.current) ?? shown[0];
  useLayoutEffect(() => {
    if (!route.round && !route.step) rowOf(lastOpen.current)?.focus({ preventScroll: true });
    // The pane changes the rows' height. A round that was opened from the chart leaves the chart in view.
    if (picked.current === lastOpen.current) rowOf(picked.current)?.scrollIntoView({ block: "nearest" });
  }, [route.round]);

  function move(by: number): void {
    const now = currentRoute();
    const at = shown.findIndex(({ number }) => String(number) === now.round);
    const next = at < 0 ? stop : shown[at + by];
    if (!next) return;
    picked.current = next.number;
    replaceRoute(withRound(now, next.number));
  }
  useKeys({ j: () => move(1), k: () => move(-1), "/": () => input.current?.focus() });

  function step(event: TargetedKeyboardEvent<HTMLElement>): void {
    const { nextElementSibling, previousElementSibling } = event.currentTarget;
    const next = { ArrowDown: nextElementSibling, ArrowUp: previousElementSibling }[event.key];
    if (!(next instanceof HTMLAnchorElement)) return;
    event.preventDefault();
    next.focus();
  }

  const heading = (name: string, words: string, kind = name) => (
    <button
      type="button"
      class={kind}
      title={`Sort by ${words}`}
      aria-pressed={sort === name || sort === `-${name}`}
      onClick={() => changeRoute({ sort: sort === name ? `-${name}` : name })}
    >
      {words}
      {sort === name ? " ▾" : sort === `-${name}` && " ▴"}
    </button>
  );

  if (task.rounds.length === 0) return <p class="empty">No round has finished yet.</p>;
  const fates = [...new Set([...task.rounds.map(({ fate }) => fate), ...(route.fate ? [route.fate] : [])])].sort();
  return (
    <>
      <div class="filters">
        <input
          ref={input}
          type="search"
          aria-label="Filter rounds"
          placeholder="Filter by words or #number"
          value={route.filter ?? ""}
          onInput={({ currentTarget }) => changeRoute({ filter: currentTarget.value })}
          onKeyDown={({ key, currentTarget }) => {
            if (key === "Escape") changeRoute({ filter: undefined });
            if (key === "Enter" || key === "Escape") currentTarget.blur();
          }}
        />
        {fates.map((name) => (
          <button
            key={name}
            type="button"
            aria-pressed={name === route.fate}
            onClick={() => changeRoute({ fate: name === route.fate ? undefined : name })}
          >
            {name} <span class="muted">{task.rounds.filter(({ fate }) => fate === name).length}</span>
          </button>
        ))}
      </div>
      {sort.endsWith("gain") && <p class="about muted">{task.worth.notes.join(" ")}</p>}
      <div class="rounds" ref={list}>
        <div class="round muted">
          {heading("number", "#")}
          <span>Verdict</span>
          {task.metric && heading("metric", task.metric)}
          {hasGain && heading("gain", "Gain")}
          <span class="idea">Idea</span>
          {heading("time", "Time", "cost")}
          {hasCost && heading("cost", "Cost")}
        </div>
        {shown.map(({ number, fate, figure, credit, stopped, idea, seconds, usd }) => (
          <a
            key={number}
            class="round"
            data-number={number}
            href={hrefOf(withRound(route, number))}
            aria-current={String(number) === route.round}
            tabIndex={number === stop?.number ? 0 : -1}
            onKeyDown={step}
            onClick={() => {
              picked.current = number;
            }}
          >
            <span class="number muted">{number}</span>
            <span>
              <Badge kind={fate} />
            </span>
            {task.metric && <span class="metric">{figure ?? stopped?.replace("-", " ") ?? "–"}</span>}
            {hasGain && (
              <span class="gain" title={credit?.words}>
                {credit?.figure}
              </span>
            )}
            <span class="idea" title={idea}>
              {idea}
            </span>
            <span class="cost muted">{seconds !== null && formatSeconds(seconds)}</span>
            {hasCost && <span class="cost muted">{usd === null ? "?" : formatUsd(usd)}</span>}
          </a>
        ))}
        {shown.length === 0 && <p class="empty">No round matches.</p>}
      </div>
    </>
  );
}
