import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { formatSeconds } from "../../base/duration.ts";
import { formatMetric, formatUsd } from "../../base/text/text.ts";
import type { TaskView } from "../task-view.ts";
import { Badge, Tabs } from "./parts.tsx";
import { currentRoute, hrefOf, type Route, replaceRoute, useKeys, withRound } from "./route.ts";

const STEP_NAMES: [RegExp, string][] = [
  [/^run-sets\/baseline$/, "Baseline"],
  [/^run-sets\/baseline-(\d+)$/, "Baseline $1"],
  [/^run-sets\/run-0*(\d+)$/, "Round $1, so far"],
  [/^drafts\/0*(\d+)$/, "Evaluator draft $1"],
  [/^plans\/0*(\d+)$/, "New plan $1"],
  [/^reverts\/\d+-round-(\d+)$/, "Revert of round $1"],
  [/^orders\/(\d+)$/, "Failed order $1"],
  [/^build$/, "Build"],
  [/^claim$/, "Claim"],
];

export function stepName(folder: string): string {
  const [pattern, name] = STEP_NAMES.find(([known]) => known.test(folder)) ?? [];
  return pattern && name ? folder.replace(pattern, name) : folder;
}

export function Lists({ task, route }: { task: TaskView; route: Route }): JSX.Element {
  const counts = { rounds: task.rounds.length, steps: task.steps.length, queue: task.queue.length, intent: 0 };
  const tabs = Object.entries(counts).map(([name, count]) => ({ name, count, href: hrefOf({ ...route, list: name }) }));
  const list = tabs.find(({ name }) => name === route.list)?.name ?? "rounds";
  return (
    <section class="card lists">
      <Tabs label="Lists" tabs={tabs} current={list} />
      {list === "rounds" && <Rounds task={task} route={route} />}
      {list === "steps" && (
        <div class="rows">
          {task.steps.length === 0 && <p class="empty">The baseline, plans and the claim will be listed here.</p>}
          {task.steps.map((step) => (
            <a
              key={step}
              href={hrefOf({ ...route, round: undefined, tab: undefined, step })}
              aria-current={step === route.step}
            >
              {stepName(step)}
            </a>
          ))}
        </div>
      )}
      {list === "queue" && (
        <div class="rows">
          {task.queue.length === 0 && <p class="empty">No guidance or idea waits for a round.</p>}
          {task.queue.map(({ text, from }) => (
            <p key={from + text}>
              {text} <span class="muted">({from})</span>
            </p>
          ))}
        </div>
      )}
      {list === "intent" && <pre class="intent">{task.intent}</pre>}
    </section>
  );
}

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
