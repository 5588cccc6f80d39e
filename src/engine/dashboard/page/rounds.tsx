import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { formatSeconds } from "../../base/duration.ts";
import { formatMetric, formatUsd } from "../../base/text/number.ts";
import type { TaskView } from "../api.ts";
import { useKeys } from "./keys.ts";
import { Badge } from "./parts.tsx";
import { currentRoute, hrefOf, type Route, replaceRoute, withRound } from "./route.ts";

export function Rounds({ task, route }: { task: TaskView; route: Route }): JSX.Element {
  const [words, setWords] = useState("");
  const [fate, setFate] = useState("");
  const [input, list] = [useRef<HTMLInputElement>(null), useRef<HTMLDivElement>(null)];
  const sought = words.trim().toLowerCase();
  const shown = task.rounds.filter(
    (round) =>
      (!fate || round.fate === fate) && (round.idea.toLowerCase().includes(sought) || String(round.number) === sought),
  );
  const fates = [...new Set(task.rounds.map((round) => round.fate))].sort();
  const hasCost = task.rounds.some(({ usd }) => usd);

  function move(by: number): void {
    // Keys can come faster than the page is drawn.
    const now = currentRoute();
    const at = shown.findIndex(({ number }) => String(number) === now.round);
    const next = shown[at < 0 ? 0 : at + by];
    if (!next) return;
    replaceRoute(withRound(now, next.number));
    list.current?.querySelector<HTMLElement>(`[data-number="${next.number}"]`)?.focus();
  }
  useKeys({ j: () => move(1), k: () => move(-1), "/": () => input.current?.focus() });

  if (task.rounds.length === 0) return <p class="empty">No round has finished yet.</p>;
  return (
    <>
      <div class="filters">
        <input
          ref={input}
          type="search"
          aria-label="Filter rounds"
          placeholder="Filter by idea or number"
          value={words}
          onInput={({ currentTarget }) => setWords(currentTarget.value)}
          onKeyDown={({ key, currentTarget }) => (key === "Enter" || key === "Escape") && currentTarget.blur()}
        />
        {fates.map((name) => (
          <button
            key={name}
            type="button"
            aria-pressed={name === fate}
            onClick={() => setFate(name === fate ? "" : name)}
          >
            {name} <span class="muted">{task.rounds.filter((round) => round.fate === name).length}</span>
          </button>
        ))}
      </div>
      <div class="rounds" ref={list}>
        <div class="round muted" aria-hidden="true">
          <span class="number">#</span>
          <span>Verdict</span>
          {task.metric && <span class="metric">{task.metric}</span>}
          <span class="idea">Idea</span>
          <span class="cost">Time</span>
          {hasCost && <span class="cost">Cost</span>}
        </div>
        {shown.map(({ number, fate, metric, idea, seconds, usd }) => (
          <a
            key={number}
            class="round"
            data-number={number}
            href={hrefOf(withRound(route, number))}
            aria-current={String(number) === route.round}
          >
            <span class="number muted">{number}</span>
            <span>
              <Badge kind={fate} />
            </span>
            {task.metric && <span class="metric">{metric === null ? "–" : formatMetric(metric)}</span>}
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
