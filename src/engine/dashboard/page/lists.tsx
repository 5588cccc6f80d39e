import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { TaskEntry } from "../sources.ts";
import type { TaskView } from "../task-view.ts";
import { Overlay } from "./curves.tsx";
import { useApi } from "./data.ts";
import { Ablation, Pairs } from "./evidence.tsx";
import { Tabs } from "./parts.tsx";
import { Rounds } from "./rounds.tsx";
import { hrefOf, type Route } from "./route.ts";
import { Sweep } from "./sweep.tsx";

const STEP_NAMES: [RegExp, string][] = [
  [/^run-sets\/baseline$/, "Baseline"],
  [/^run-sets\/baseline-(\d+)$/, "Baseline $1"],
  [/^run-sets\/run-0*(\d+)$/, "Round $1, so far"],
  [/^drafts\/0*(\d+)$/, "Evaluator draft $1"],
  [/^plans\/0*(\d+)$/, "New plan $1"],
  [/^reverts\/\d+-round-(\d+)$/, "Revert of round $1"],
  [/^orders\/(\d+)$/, "Failed order $1"],
  [/^ablations\/0*(\d+)$/, "Ablation $1"],
  [/^build$/, "Build"],
  [/^claim$/, "Claim"],
];

export function stepName(folder: string): string {
  const [pattern, name] = STEP_NAMES.find(([known]) => known.test(folder)) ?? [];
  return pattern && name ? folder.replace(pattern, name) : folder;
}

interface ListProps {
  task: TaskView;
  entry: TaskEntry;
  route: Route;
}

function Tuning({ task, entry, route }: ListProps): JSX.Element {
  return (
    <div class="view stack">
      <Sweep of={useApi("tuning", { task: entry.key }, entry.version)} metric={task.metric ?? ""} route={route} />
    </div>
  );
}

export function Lists({ task, entry, route }: ListProps): JSX.Element {
  const counts = {
    rounds: task.rounds.length,
    ...(task.metric && { curves: 0, ...(task.isTuned && { settings: 0 }), claim: 0, ablation: 0 }),
    steps: task.steps.length,
    queue: task.queue.length,
    intent: 0,
  };
  const tabs = Object.entries(counts).map(([name, count]) => ({ name, count, href: hrefOf({ ...route, list: name }) }));
  const list = tabs.find(({ name }) => name === route.list)?.name ?? "rounds";
  const card = useRef<HTMLElement>(null);
  // On a laptop the tabs are at the foot of the screen, and what they show would be out of sight.
  useLayoutEffect(() => {
    if (route.list) card.current?.scrollIntoView({ block: "nearest" });
  }, [route.list]);
  return (
    <section class="card lists" ref={card}>
      <Tabs label="Lists" tabs={tabs} current={list} />
      {list === "rounds" && <Rounds task={task} route={route} />}
      {list === "curves" && <Overlay task={task} entry={entry} route={route} />}
      {list === "settings" && <Tuning task={task} entry={entry} route={route} />}
      {list === "claim" && <Pairs task={task} />}
      {list === "ablation" && <Ablation task={task} route={route} />}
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
