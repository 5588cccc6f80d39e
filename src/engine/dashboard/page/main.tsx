import { type JSX, render } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { Overview, TaskEntry } from "../sources.ts";
import { useOverview } from "./data.ts";
import { Memory } from "./memory.tsx";
import { Ago, Badge, Notice, Pending } from "./parts.tsx";
import { hrefOf, type Route, replaceRoute, useRoute } from "./route.ts";
import { Task } from "./task.tsx";

const latestOf = (tasks: TaskEntry[]): TaskEntry | undefined =>
  tasks.filter(({ standing }) => standing !== "unreadable").sort((a, b) => b.writtenMs - a.writtenMs)[0] ?? tasks[0];

function App(): JSX.Element {
  const route = useRoute();
  const loaded = useOverview();
  const overview = loaded.value;
  const showsMemory = route.view === "memory";
  const wanted = route.task ?? latestOf(overview?.tasks ?? [])?.key;
  const entry = showsMemory ? undefined : overview?.tasks.find(({ key }) => key === wanted);

  useEffect(() => {
    // The task is written into the address, so that the page does not switch when another task gets a newer record.
    if (entry && !route.task) replaceRoute({ ...route, task: entry.key });
    const subject = entry ? `${entry.standing} · ${entry.summary.slice(0, 40)}` : showsMemory && "Memory";
    document.title = [subject, overview?.project, "Loopwright"].filter(Boolean).join(" · ");
  }, [entry, route, overview]);

  if (!overview) return <Pending of={loaded} />;
  const offline = overview.remotes.filter(({ state }) => state === "offline");
  const remote = offline.find(({ name }) => (entry ? entry.remote === name : true));
  const banner = loaded.problem ? (
    <Notice tone="bad">{loaded.problem} This page no longer updates.</Notice>
  ) : (
    remote && (
      <Notice>
        <strong>Offline.</strong> {remote.name} cannot be reached, so this is what was fetched{" "}
        {remote.syncedMs === null ? "earlier" : <Ago ms={remote.syncedMs} />}.{" "}
        <span class="muted">{remote.reason}</span>
      </Notice>
    )
  );
  return (
    <div class="shell">
      <Sidebar overview={overview} entry={entry} route={route} />
      <div class="stage">
        {banner}
        {showsMemory ? (
          <Memory version={overview.memoryVersion} />
        ) : entry && entry.standing !== "unreadable" ? (
          <Task key={entry.key} entry={entry} route={{ ...route, task: entry.key }} />
        ) : (
          <NoTask overview={overview} entry={entry} route={route} />
        )}
      </div>
    </div>
  );
}

interface Selection {
  overview: Overview;
  entry: TaskEntry | undefined;
  route: Route;
}

function Sidebar({ overview, entry, route }: Selection): JSX.Element {
  const list = useRef<HTMLDivElement>(null);
  useEffect(() => {
    list.current?.querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [entry?.key]);
  return (
    <nav class="sidebar" aria-label="Tasks">
      <div class="brand">
        <img src="icon.svg" alt="" width="26" height="26" />
        <div>
          <strong>Loopwright</strong>
          <span class="muted">{overview.project}</span>
        </div>
      </div>
      <div class="tasks" ref={list}>
        {overview.tasks.map((task) => (
          <a key={task.key} href={hrefOf({ task: task.key })} aria-current={task === entry} title={task.title}>
            <span class="line">
              <span class="muted">{task.key}</span>
              <Badge kind={task.standing} />
            </span>
            <strong>{task.title}</strong>
            {task.standing !== "unreadable" && <span class="muted">{task.summary}</span>}
          </a>
        ))}
      </div>
      <a href={hrefOf({ view: "memory" })} aria-current={route.view === "memory"}>
        <strong>Memory</strong>
      </a>
      <footer class="muted">
        {overview.remotes.map(({ name, state, reason }) => (
          <div key={name} title={reason ?? undefined}>
            {name}: {state}
          </div>
        ))}
        <div>
          <kbd>j</kbd> <kbd>k</kbd> rounds · <kbd>/</kbd> filter
        </div>
        <div>
          <kbd>1</kbd>–<kbd>7</kbd> tabs · <kbd>Esc</kbd> close
        </div>
      </footer>
    </nav>
  );
}

function NoTask({ overview, entry, route }: Selection): JSX.Element {
  if (entry)
    return (
      <main>
        <h1>{entry.title} cannot be read</h1>
        <Notice tone="bad">{entry.summary}</Notice>
      </main>
    );
  const connecting = overview.remotes.find(({ state }) => state === "connecting");
  return (
    <main class="empty">
      <h1>
        {connecting
          ? `Fetching from ${connecting.name}…`
          : route.task
            ? `There is no task ${route.task}`
            : "No task to show yet"}
      </h1>
      <p>
        Start one with <code>loopwright run --goal "…"</code>, or label an issue. It will appear here.
      </p>
    </main>
  );
}

render(<App />, document.getElementById("app") ?? document.body);
