import type { JSX } from "preact";
import type { Lane } from "../../local/lanes.ts";
import type { Figure } from "../figures.ts";
import type { TaskEntry } from "../sources.ts";
import type { TaskView } from "../task-view.ts";
import { Chart } from "./chart.tsx";
import { LiveCurves } from "./curves.tsx";
import { useApi } from "./data.ts";
import { Detail } from "./detail.tsx";
import { Lists } from "./lists.tsx";
import { Ago, Badge, Facts, Notice, Pending, Stopwatch } from "./parts.tsx";
import { hrefOf, type Route, withRound } from "./route.ts";

export function Task({ entry, route }: { entry: TaskEntry; route: Route }): JSX.Element {
  const loaded = useApi("task", { task: entry.key }, entry.version);
  const task = loaded.value;
  return (
    <div class="panes">
      <main>
        <header>
          <h1>{entry.title}</h1>
          <p class="line muted">
            <Badge kind={entry.standing} />
            {task?.halt && entry.standing === "done" && <span>{task.halt.reason}</span>}
            <span>
              last record <Ago ms={entry.writtenMs} />
            </span>
            {task && <code>{task.branch}</code>}
            {task?.pull && (
              <a href={task.pull.url} target="_blank" rel="noreferrer">
                Pull request #{task.pull.number}
              </a>
            )}
          </p>
        </header>
        {task ? <Progress task={task} entry={entry} route={route} /> : <Pending of={loaded} />}
      </main>
      {task && (route.round || route.step) && <Detail task={task} entry={entry} route={route} />}
    </div>
  );
}

function Progress({ task, entry, route }: { task: TaskView; entry: TaskEntry; route: Route }): JSX.Element {
  const { halt } = task;
  return (
    <>
      {halt && entry.standing !== "done" && (
        <Notice tone={entry.standing === "blocked" ? "bad" : "warn"}>
          <strong class="sentence">{halt.reason}</strong>
          {halt.log && <pre>{halt.log}</pre>}
          {halt.fix && <div class="fix">{halt.fix}</div>}
        </Notice>
      )}
      {task.requests.map((request) => (
        <Notice key={request}>
          <strong>Waits for approval:</strong> {request}
        </Notice>
      ))}
      <section class="figures" aria-label="Result and spend">
        {task.figures.map((figure) => (
          <Tile key={figure.label} {...figure} />
        ))}
      </section>
      {(entry.standing === "running" || entry.lanes.length + task.winners.length > 0) && (
        <>
          <Active task={task} lanes={entry.lanes} route={route} />
          <LiveCurves key={entry.key} entry={entry} route={route} />
        </>
      )}
      <section class="card progress" aria-label="Progress">
        <div class="plot">
          <p class="result">{task.result}</p>
          <Chart entry={entry} route={route} />
        </div>
        <Facts facts={task.facts} />
      </section>
      {task.caveats.length > 0 && (
        <ul class="caveats" aria-label="Caveats">
          {task.caveats.map((caveat) => (
            <li key={caveat}>{caveat}</li>
          ))}
        </ul>
      )}
      <Lists task={task} entry={entry} route={route} />
    </>
  );
}

function Tile({ label, value, note, share, good }: Figure): JSX.Element {
  return (
    <div class="card tile" data-good={good}>
      <span class="muted" title={label}>
        {label}
      </span>
      <strong>{value}</strong>
      <span class="muted">{note}</span>
      {share !== undefined && <progress value={share} aria-label={`${label}, share of the budget`} />}
    </div>
  );
}

function Active({ task: { winners }, lanes, route }: { task: TaskView; lanes: Lane[]; route: Route }): JSX.Element {
  return (
    <ul class="card active" aria-label="At work">
      {lanes.length + winners.length === 0 && <li class="muted">Between two steps</li>}
      {lanes.map(({ id, work, runner, idea, doing, share, left, since }) => (
        <li key={id} data-waiting={runner === null}>
          <strong class="sentence">{work}</strong>
          <span class="idea" title={idea ?? undefined}>
            {idea}
          </span>
          <span class="muted">
            {[doing, left, runner && `on ${runner}`].filter(Boolean).join(" · ")}
            {since && (
              <>
                {" · "}
                <Stopwatch since={since} /> so far
              </>
            )}
          </span>
          {share !== null && <progress value={share} aria-label={`${work}, share done`} />}
        </li>
      ))}
      {winners.map(({ number, idea }) => (
        <li key={number} data-waiting="true">
          <a class="sentence" href={hrefOf(withRound(route, number))}>
            <strong>Round {number}</strong>
          </a>
          <span class="idea" title={idea}>
            {idea}
          </span>
          <span class="muted">won, waits to be combined</span>
        </li>
      ))}
    </ul>
  );
}
